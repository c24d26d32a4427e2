import re
import signal
import socket
import stat
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from tests.localstack.dev_run import Dev, api_of
from tests.support.processes import CHECKOUT, run_duecourse
from tests.support.servers import open_folder
from tests.support.waiting import wait_until


@pytest.fixture
def folder():
    with open_folder() as parent:
        yield parent / "my stäck"


def only_line(finished):
    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    return line


def demo_schedules(settings):
    schedules = api_of(settings).call("GET", "/v1/tenants/demo/schedules")["items"]
    return sorted((schedule["name"], schedule["id"], schedule["version"]) for schedule in schedules)


def flood(settings, count):
    producer = Producer({"bootstrap.servers": settings["DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"]})
    for number in range(count):
        producer.produce("schedule-events", b"noise", str(number))
    assert producer.flush(60) == 0


@pytest.mark.timeout(400)
def test_dev_runs_the_demo_starts_again_after_a_kill_and_leaves_nothing_after_ctrl_c(folder):
    stale_shell = {"DUECOURSE_TOKEN": "short", "DUECOURSE_KAFKA_SECURITY_PROTOCOL": "SASL_SSL"}
    with Dev(folder, settings=stale_shell) as first:
        settings = first.wait_ready(timeout=300)
        assert list(settings) == [
            "DUECOURSE_DATABASE_URL",
            "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS",
            "DUECOURSE_SECRET_KEYS",
            "DUECOURSE_TOKEN",
            "DUECOURSE_COMMANDS_TOPIC",
            "DUECOURSE_URL",
        ]
        assert stat.S_IMODE((folder / "env").stat().st_mode) == 0o600
        assert settings["DUECOURSE_URL"] in first.output()
        assert settings["DUECOURSE_TOKEN"] in first.output()
        assert "Targets may call this machine" in first.output()

        suggestion = re.search(r"another terminal:\n(.*\n.*)", first.output())[1]
        assert "heartbeat" in subprocess.run(["sh", "-c", suggestion], capture_output=True, text=True).stdout

        assert "another `duecourse dev` runs on" in only_line(run_duecourse("dev", "--dir", folder))
        assert (folder / "env").exists()

        first.wait_for("schedule.triggered      demo/heartbeat")
        first.wait_for("webhook, signature ok   demo/webhook")
        flood(settings, 50_000)
        first.wait_for("... and ")
        assert first.output().count("not one of our events") < 500
        schedules = demo_schedules(settings)

        first.end(signal.SIGKILL)
        assert first.survivors()

        with Dev(folder, settings={"DUECOURSE_EGRESS_ALLOW": "127.0.0.1/32"}) as second:
            assert second.wait_ready() == settings
            assert first.survivors() == []
            assert demo_schedules(settings) == schedules
            assert second.child("serve.pid").environ()["DUECOURSE_EGRESS_ALLOW"] == "127.0.0.1/32"
            assert "Targets may call this machine" not in second.output()
            assert "The demo is incomplete" not in second.output()
            second.wait_for("webhook, signature ok")

            assert second.end(signal.SIGINT) == 0
            assert second.survivors() == []
            assert not (folder / "env").exists()
            assert "Traceback" not in second.output()


@pytest.mark.timeout(400)
def test_a_start_cut_short_leaves_nothing_and_the_next_brings_up_the_servers_and_keeps_them_up(folder):
    with Dev(folder) as first:
        wait_until(lambda: (folder / "postgres/initdb.log").exists(), timeout=300, what=first.output)
        assert first.end(signal.SIGTERM) == 0
        assert first.survivors() == []
        assert not (folder / "env").exists()

        with Dev(folder, "--infra-only") as second:
            assert "DUECOURSE_URL" not in second.wait_ready()
            assert not (folder / "serve.pid").exists()

            killed = second.child("postgres/postgres.pid")
            killed.kill()
            second.wait_for("The postgres process ended")
            wait_until(lambda: (folder / "postgres/postgres.log").read_text().count("ready to accept") == 2)

            assert second.end(signal.SIGTERM) == 0
            assert second.survivors() == []


def test_a_busy_port_gets_one_line(folder):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is in use" in only_line(run_duecourse("dev", "--dir", folder, "--port", port))


def test_a_bad_setting_gets_one_line_before_anything_starts(folder):
    finished = run_duecourse("dev", "--dir", folder, settings={"DUECOURSE_EGRESS_ALLOW": "everything"})

    assert "DUECOURSE_EGRESS_ALLOW" in only_line(finished)
    assert not (folder / "postgres").exists()


def test_a_folder_that_cannot_be_made_gets_one_line(tmp_path):
    (tmp_path / "file").touch()

    assert "Not a directory" in only_line(run_duecourse("dev", "--dir", tmp_path / "file" / "stack"))


def test_a_missing_extra_gets_one_line(folder):
    without_psutil = "import sys; sys.modules['psutil'] = None; from scheduler.cli.main import main; main()"
    command = [sys.executable, "-c", without_psutil, "dev", "--dir", folder]

    assert "needs the extra `local`" in only_line(subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True))
