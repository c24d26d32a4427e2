"""A `duecourse dev` under test, and the main job as a user of it would do it."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from scheduler.localstack.demo_client import DemoClient
from scheduler.localstack.postgres import Postgres
from tests.support.kafka import TopicReader
from tests.support.processes import DUECOURSE, environment
from tests.support.waiting import wait_until


class Dev:
    """Its output goes to a pipe that is read only when the test asks. On exit it clears up, however the test went."""

    def __init__(self, folder, *arguments, command=DUECOURSE, settings=None, **popen):
        self.folder = folder
        self._output = b""
        self._seen = set()
        self.process = subprocess.Popen(
            [*command, "dev", "--dir", folder, *arguments],
            env=environment(settings or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **popen,
        )
        os.set_blocking(self.process.stdout.fileno(), False)

    def output(self):
        self._output += self.process.stdout.read() or b""
        return self._output.decode(errors="replace")

    def wait_for(self, text, timeout=60):
        def said():
            ended = self.process.poll() is not None
            found = text in self.output()
            assert found or not ended, f"it ended before it said {text!r}:\n{self.output()}"
            return found

        wait_until(said, timeout, what=lambda: f"{text!r} in:\n{self.output()}")

    def wait_ready(self, timeout=120):
        """Gives the settings in `env`."""
        self.wait_for("Ctrl-C stops everything", timeout)
        return dict(line.split("=", 1) for line in (self.folder / "env").read_text().splitlines())

    def survivors(self):
        """Those of the processes that it is known to have started which still run."""
        if self.process.poll() is None:
            self._seen.update(psutil.Process(self.process.pid).children(recursive=True))
        return [process for process in self._seen if _is_alive(process)]

    def child(self, name):
        """The server whose pid file is `name`."""
        return psutil.Process(int((self.folder / name).read_text()))

    def end(self, number):
        """Signal its process group, as a terminal does. Gives the exit status."""
        self.survivors()
        os.killpg(self.process.pid, number)
        return self.process.wait(90)

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        if self.process.poll() is None:
            self.end(signal.SIGKILL)
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.stdout.close()
        if (self.folder / "postgres").exists():
            Postgres(self.folder / "postgres").destroy()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def api_of(settings):
    return DemoClient(settings["DUECOURSE_URL"], settings["DUECOURSE_TOKEN"])


def assert_a_schedule_reaches_kafka(settings):
    api = api_of(settings)
    api.call("PUT", "/v1/tenants/acme", {})
    api.call("PUT", "/v1/tenants/acme/schedules/tick", {"recurrence": {"every": "PT1S"}, "payload": {"n": 7}})

    with TopicReader(settings["DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"], "schedule-events") as reader:
        triggered = wait_until(lambda: [e for e in reader.events("schedule.triggered") if e["tenant_id"] == "acme"])

    assert triggered[0]["data"]["schedule_name"] == "tick"
    assert triggered[0]["data"]["payload"] == {"n": 7}
