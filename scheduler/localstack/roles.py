"""Every role, as one `duecourse serve` process."""

import sys
from pathlib import Path

from scheduler.localstack.demo_client import is_ready
from scheduler.localstack.ports import HOST
from scheduler.localstack.process import Process
from scheduler.localstack.server import Server

# -P, or a folder named `schemas` or `migrations` in the user's working directory would be imported as ours.
DUECOURSE = (sys.executable, "-P", "-m", "scheduler")


class Roles(Server):
    """The process of the roles, which takes its settings from our environment."""

    def __init__(self, folder: Path, port: int) -> None:
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self.process = Process("serve", folder)

    def launch(self) -> None:
        self.process.launch([*DUECOURSE, "serve", "--host", HOST, "--port", str(self.port)])

    def wait_ready(self) -> None:
        self.process.wait_until(lambda: is_ready(self.url))
