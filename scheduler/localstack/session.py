"""One run of `duecourse dev`, from the first line of progress to the last."""

import os
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from scheduler.localstack.demo import put_demo
from scheduler.localstack.demo_client import DemoClient
from scheduler.localstack.feed import EventFeed
from scheduler.localstack.folder import StackFolder
from scheduler.localstack.interruption import Interrupted, Interruption
from scheduler.localstack.ports import HOST, free_port
from scheduler.localstack.receiver import Receiver
from scheduler.localstack.stack import Stack, forget_other_servers
from scheduler.localstack.terminal import Terminal
from scheduler.settings import load_settings
from schemas.errors import DuecourseError

LOOPBACK = "127.0.0.0/8,::1/128"
_PAUSE_S = 0.5


@dataclass(frozen=True)
class Options:
    port: int | None
    demo: bool
    roles: bool


def run(folder: StackFolder, options: Options) -> None:
    """Run the stack until Ctrl-C, and then stop everything."""
    forget_other_servers()
    topic = load_settings().events_topic  # a bad setting is refused before anything starts
    with suppress(Interrupted), Terminal() as terminal, ExitStack() as cleanup:
        interruption = Interruption()
        try:
            _Session(folder, options, terminal.say, cleanup).run(topic, interruption)
        finally:
            interruption.shield()


class _Session:
    def __init__(self, folder: StackFolder, options: Options, say: Callable[[str], None], cleanup: ExitStack) -> None:
        self._options = options
        self._say = say
        self._cleanup = cleanup
        self._folder = folder
        self._stack = Stack(self._folder, say)
        cleanup.callback(self._stack.stop)

    def run(self, topic: str, interruption: Interruption) -> None:
        stack = self._stack
        stack.stop_leftovers()
        port = stack.choose_api_port(self._options.port) if self._options.roles else None
        stack.start_infrastructure()
        feed = EventFeed(stack.settings["DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"], topic)
        self._cleanup.callback(feed.close)
        if port is not None:
            self._allow_loopback()
            stack.start_roles(port)
            if self._options.demo:
                self._start_demo()
        self._folder.publish(stack.settings)
        self._say(self._welcome(topic))
        while True:
            interruption.check()
            stack.revive()
            for line in feed.read():
                self._say(line)
            time.sleep(_PAUSE_S)

    def _allow_loopback(self) -> None:
        if "DUECOURSE_EGRESS_ALLOW" not in os.environ:
            os.environ["DUECOURSE_EGRESS_ALLOW"] = LOOPBACK
            self._say(f"Targets may call this machine ({LOOPBACK}); set DUECOURSE_EGRESS_ALLOW to change that")

    def _start_demo(self) -> None:
        port = free_port(self._folder.last_ports().get("receiver"))
        self._folder.remember_ports(receiver=port)
        receiver = self._cleanup.enter_context(Receiver(HOST, port, self._say))
        api = DemoClient(self._stack.settings["DUECOURSE_URL"], self._folder.token())
        try:
            put_demo(api, receiver, f"http://{HOST}:{port}/")
        except DuecourseError as error:
            # Its user may have deleted or suspended the tenant, and the stack is of use without it.
            self._say(f"The demo is incomplete: {error}")

    def _welcome(self, topic: str) -> str:
        settings = self._stack.settings
        facts = {
            "URL": settings.get("DUECOURSE_URL"),
            "Token": settings["DUECOURSE_TOKEN"],
            "Kafka": settings["DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"],
            "Settings": self._folder.env_file,
            "Log": self._options.roles and self._folder.path / "serve.log",
        }
        lines = ["", "Duecourse is ready." if self._options.roles else "Postgres and Kafka are ready."]
        lines += [f"  {name:<9} {value}" for name, value in facts.items() if value]
        lines += ["", "Try this in another terminal:"]
        lines += [f"  set -a; . {shlex.quote(str(self._folder.env_file))}; set +a", f"  {self._next_command()}"]
        lines += ["", f"Events on {topic} follow as they arrive. Ctrl-C stops everything."]
        return "\n".join(lines)

    def _next_command(self) -> str:
        script = Path(sys.executable).with_name("duecourse")
        program = shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "scheduler"])
        if not self._options.roles:
            return f"{program} serve"
        return f"{program} {'schedule list --tenant demo' if self._options.demo else 'tenant create acme'}"
