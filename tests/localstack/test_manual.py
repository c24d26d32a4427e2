"""The manual's shell commands, run as they stand against a local stack. Other tests run its Python, SQL and curl."""

import json
import re
import shlex
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from scheduler.localstack.kafka import tool_command
from tests.localstack.dev_run import Dev, api_of
from tests.support.processes import CHECKOUT, environment
from tests.support.servers import open_folder
from tests.support.waiting import wait_until

# What the manual's reader has, and the test's machine may not.
STAND_INS = f"""
crontab() {{ echo '0 3 * * * backup --all'; }}
kubectl() {{ cat {CHECKOUT}/tests/cli/samples/cronjobs.yaml; }}
"""
NEVER_ENDS = {"duecourse events tail --type run.failed --from-start": " --no-follow"}


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def run(script, folder, variables=None):
    for command, ending in NEVER_ENDS.items():
        script = script.replace(command, command + ending)
    env = environment(variables or {})
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    shell = ["bash", "-e", "-o", "pipefail", "-x", "-c", STAND_INS + script]
    done = subprocess.run(shell, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def follow_the_page_on_timers(api, folder):
    """With Kafka's own Java producer, which its script only starts."""
    producer = shlex.join(tool_command("org.apache.kafka.tools.ConsoleProducer"))
    start, set_timers, move_and_cancel, see_it_fire, send_a_bad_one = blocks("docs/timers.md")
    start = f'kafka-console-producer.sh() {{ {producer} "$@"; }}\n{start}'

    def days_ahead():
        schedules = api.call("GET", "/v1/tenants/demo/schedules")["items"]
        timers = {each["name"]: each["recurrence"] for each in schedules if re.match(r"(trial|cart)-", each["name"])}
        now = datetime.now(UTC)
        return {name: (datetime.fromisoformat(recurrence["at"]) - now).days for name, recurrence in timers.items()}

    run(start + set_timers, folder)
    wait_until(lambda: days_ahead() == {"trial-7": 13, "cart-8": 0, "cart-9": 0}, what=lambda: str(days_ahead()))
    run(start + move_and_cancel, folder)
    assert json.loads(run(start + see_it_fire, folder))["data"]["payload"] == {"cart": 8}
    wait_until(lambda: days_ahead() == {"trial-7": 29}, what=lambda: str(days_ahead()))
    run(start + send_a_bad_one, folder)
    wait_until(lambda: "data.recurrence" in run("duecourse commands rejected --tenant demo", folder))
    for whose in ("--tenant demo", "--all-tenants"):
        assert "schedule-commands/" in run(f"duecourse commands rejected {whose}", folder)
    assert "1 rejected in the last hour" in run("duecourse overview", folder)


@pytest.mark.timeout(400)
def test_a_newcomer_can_follow_the_readme_and_the_manual():
    with open_folder() as folder, Dev(folder / ".duecourse") as dev:
        api = api_of(dev.wait_ready(timeout=300))
        (folder / ".venv").symlink_to(sys.prefix)

        told = run(blocks("README.md")[1], folder)
        assert "404" in told
        assert "every instant is accounted for" in told
        invoice_runs = "/v1/tenants/demo/schedules/invoice/runs"
        wait_until(lambda: api.call("GET", invoice_runs)["items"][0]["state"] == "succeeded")
        assert api.call("GET", invoice_runs)["items"][0]["redrives"] == 1
        assert len(api.call("GET", "/v1/tenants/demo/schedules?q=send-report")["items"]) == 1

        endpoint = api.call("GET", "/v1/tenants/demo/targets/receiver")["endpoint"]
        api.call("PUT", "/v1/tenants/demo/targets/runner", {"kind": "http", "endpoint": endpoint})
        for page in ("tutorial.md", "schedules.md", "cli.md", "platform-events.md"):
            for script in blocks(f"docs/{page}"):
                run(script, folder)
        wait_until(lambda: len(api.call("GET", "/v1/tenants")["items"]) == 2)
        follow_the_page_on_timers(api, folder)
        assert dev.end(signal.SIGINT) == 0
