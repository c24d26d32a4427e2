"""`duecourse` as real processes."""

import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from scheduler.localstack.ports import HOST, free_port
from tests.support.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
DUECOURSE = [sys.executable, "-m", "scheduler"]
TOKEN = "operator-token-for-tests"
SECRET_KEYS = "a-key-for-tests-of-32-characters-or-more"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(settings):
    """Our environment with only the given `DUECOURSE_` variables, whatever the developer's shell has exported."""
    kept = ("DUECOURSE_LOCAL_CACHE",)
    inherited = {name: value for name, value in os.environ.items() if name in kept or not name.startswith("DUECOURSE_")}
    return inherited | {name: str(value) for name, value in settings.items()}


def service_settings(database_url, kafka_servers, topics, **more):
    """The variables that every role needs. `egress_allow="…"` adds `DUECOURSE_EGRESS_ALLOW`."""
    settings = {
        "database_url": database_url,
        "kafka_bootstrap_servers": kafka_servers,
        "events_topic": topics.events,
        "dlq_topic": topics.dlq,
        "platform_topic": topics.platform,
        "token": TOKEN,
        "secret_keys": SECRET_KEYS,
    }
    return {f"DUECOURSE_{name.upper()}": str(value) for name, value in (settings | more).items()}


def run_duecourse(*arguments, settings=None, timeout=120):
    """Run a command to its end, with its output captured as text."""
    command = [*DUECOURSE, *map(str, arguments)]
    env = environment(settings or {})
    return subprocess.run(command, env=env, cwd=CHECKOUT, capture_output=True, text=True, timeout=timeout)


def http_status(url):
    """None when nothing answers."""
    try:
        with _direct.open(url, timeout=5) as response:
            return response.status
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.status
    except OSError:
        return None


class Serve:
    """One `duecourse serve`, which keeps its port and its log across restarts. Use it in `with`, so that it ends."""

    def __init__(self, roles, settings, log_folder, port=None):
        self.roles = roles if isinstance(roles, str) else ",".join(roles)
        self.port = port or free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.settings = {"DUECOURSE_URL": self.url} | settings
        self.log_file = Path(log_folder) / f"{self.roles.replace(',', '-')}-{self.port}.log"
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        return self.log_file.read_text(errors="replace")

    def launch(self):
        """Start without waiting."""
        assert not self.running, f"{self.roles} runs already"
        command = [*DUECOURSE, "serve", "--roles", self.roles, "--host", HOST, "--port", str(self.port)]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment(self.settings), cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def wait_ready(self, path="/readyz", timeout=60):
        def ready():
            assert self.running, f"{self.roles} ended with status {self.process.returncode}:\n{self.log()[-4000:]}"
            return http_status(self.url + path) == 200

        wait_until(ready, timeout, what=lambda: f"{path} of {self.roles}, whose log ends:\n{self.log()[-4000:]}")
        return self

    def start(self):
        return self.launch().wait_ready()

    def send_signal(self, number):
        self.process.send_signal(number)

    def stop(self, timeout=60):
        """SIGTERM. Gives the exit status."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        return self.process.wait(timeout)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Start again, after a `stop` if it still runs."""
        self.stop()
        return self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.kill()
