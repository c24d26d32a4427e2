"""The manual's shell commands, run as they stand against a local stack. Other tests run its Python, SQL and curl."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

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
        assert dev.end(signal.SIGINT) == 0
