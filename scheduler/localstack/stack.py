"""The servers of one local stack: started in order, kept alive, and stopped in reverse."""

import os
from collections.abc import Callable
from contextlib import suppress

import psutil

from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.folder import StackFolder
from scheduler.localstack.kafka import Kafka
from scheduler.localstack.ports import HOST, free_port, is_free
from scheduler.localstack.postgres import Postgres
from scheduler.localstack.process import Process
from scheduler.localstack.programs import Programs
from scheduler.localstack.roles import DUECOURSE, Roles
from scheduler.localstack.server import Server
from scheduler.storage.schema import migrate
from schemas.commands import USUAL_TOPIC

USUAL_PORT = 8080

_CONNECTIONS = ("DATABASE_URL", "KAFKA_BOOTSTRAP_SERVERS", "SECRET_KEYS", "TOKEN", "URL")
_KAFKA_SECURITY = ("KAFKA_SECURITY_", "KAFKA_SASL_", "KAFKA_SSL_")


def forget_other_servers() -> None:
    """Drop the variables that lead to servers, so that a shell set up for production cannot steer the local roles."""
    for variable in list(os.environ):
        name = variable.removeprefix("DUECOURSE_")
        if name != variable and (name in _CONNECTIONS or name.startswith(_KAFKA_SECURITY)):
            del os.environ[variable]


def stack_database_url(postgres: Postgres) -> str:
    """Return the URL of the stack's database, creating it for a new stack. An older stack keeps its name."""
    return postgres.create_database("duecourse" if postgres.has_database("duecourse") else "scheduler_db")


class Stack:
    """The stack's servers. `settings` has the variables that point to them, which the roles inherit."""

    def __init__(self, folder: StackFolder, say: Callable[[str], None]) -> None:
        self.settings: dict[str, str] = {}
        self._folder = folder
        self._say = say
        self._servers: list[Server] = []

    def stop_leftovers(self) -> None:
        """Stop what a killed `duecourse dev` left running here, which also frees its ports."""
        path = self._folder.path
        for server in (Roles(path, USUAL_PORT), Kafka(path / "kafka"), Postgres(path / "postgres")):
            if server.process.left_behind:
                self._say(f"Stopping the {server.process.name} process that an earlier run left behind")
                server.stop()

    def choose_api_port(self, wanted: int | None) -> int:
        if wanted and not is_free(wanted):
            raise LocalStackError(f"port {wanted} on {HOST} is in use or not allowed: choose another --port")
        port = free_port(wanted or self._folder.last_ports().get("api", USUAL_PORT))
        self._folder.remember_ports(api=port)
        return port

    def start_infrastructure(self) -> None:
        path, ports = self._folder.path, self._folder.last_ports()
        programs = Programs(report=self._say)
        kafka = Kafka(path / "kafka", port=free_port(ports.get("kafka")), programs=programs)
        postgres = Postgres(path / "postgres", port=free_port(ports.get("postgres")), programs=programs)
        self._folder.remember_ports(kafka=kafka.port, postgres=postgres.port)
        self._servers += [postgres, kafka]

        self._say(f"Starting Kafka on port {kafka.port}")
        kafka.launch()
        self._say(f"Starting Postgres on port {postgres.port}")
        postgres.start()
        database_url = stack_database_url(postgres)
        self._say("Migrating the database")
        migrate(database_url)
        kafka.wait_ready()

        self._export(
            DUECOURSE_DATABASE_URL=database_url,
            DUECOURSE_KAFKA_BOOTSTRAP_SERVERS=kafka.bootstrap_servers,
            DUECOURSE_SECRET_KEYS=self._folder.secret_keys(),
            DUECOURSE_TOKEN=self._folder.token(),
            DUECOURSE_COMMANDS_TOPIC=os.environ.get("DUECOURSE_COMMANDS_TOPIC") or USUAL_TOPIC,
        )
        self._say("Declaring the topics")
        Process("topics", path).run([*DUECOURSE, "topics", "apply", "--with-platform-events"])

    def start_roles(self, port: int) -> None:
        roles = Roles(self._folder.path, port)
        self._export(DUECOURSE_URL=roles.url)
        self._servers.append(roles)
        self._say("Starting the api, worker, relay, streams and commands roles")
        roles.start()

    def revive(self) -> None:
        """Restart each server that has died. Raise if one cannot start."""
        dead = [server for server in self._servers if not server.process.running]
        for server in dead:
            self._say(f"The {server.process.name} process ended (see {server.process.log}); starting it again")
            server.start()

    def stop(self) -> None:
        self._folder.withdraw()
        if self._servers:
            self._say("Stopping")
        for server in reversed(self._servers):
            server.stop()
        # An interruption can fall between a fork and the line that records its child.
        for stray in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                stray.kill()

    def _export(self, **settings: str) -> None:
        self.settings |= settings
        os.environ.update(settings)
