"""The system under test: its own Postgres and Kafka, and two processes of each role, each behind its own proxy."""

import asyncio
import json
import signal
import subprocess
from pathlib import Path

import psycopg

from scheduler.localstack.kafka import cluster_nodes
from scheduler.localstack.ports import HOST
from scheduler.localstack.postgres import Postgres
from scheduler.storage.schema import migrate
from schemas.kafka import Topics
from tests.faults.proxy import Proxy
from tests.support.kafka import create_topics
from tests.support.processes import (
    CHECKOUT,
    DUECOURSE,
    Serve,
    environment,
    http_status,
    run_duecourse,
    service_settings,
)
from tests.support.waiting import eventually

ROLES = ("api", "worker", "relay", "streams", "commands")
TOPICS = Topics(commands="schedule-commands")
QUEUE_TOPIC = "jobs"
COMMAND = "record"
PATIENCE_S = 300

_APPEND_STDIN = 'body=$(cat) && printf "%s\\n" "$body" >> "$0"'


class Service(Serve):
    """In a session of its own, as a supervisor would run it. Linux shares the cores out by session."""

    def launch(self):
        command = [*DUECOURSE, "serve", "--roles", self.roles, "--host", HOST, "--port", str(self.port)]
        with self.log_file.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                command, env=environment(self.settings), cwd=CHECKOUT, start_new_session=True, **streams
            )
        return self


class Member:
    """One process of one role."""

    def __init__(self, role, rig):
        self.role = role
        self.proxy = Proxy(rig.postgres.port)
        url = rig.database_url.replace(f":{rig.postgres.port}/", f":{self.proxy.port}/")
        self.serve = Service(role, rig.settings | {"DUECOURSE_DATABASE_URL": url}, rig.folder)
        self._bad_exits = rig.bad_exits
        self._meant_to_run = False

    async def start(self):
        """Until it listens. As a supervisor would, it tries again if Postgres was away at the start."""
        self.serve.launch()
        await eventually(self._listens, PATIENCE_S, what=lambda: f"{self.role}: {self.serve.log()[-2000:]}")
        self._meant_to_run = True

    async def revive(self):
        """A process that ended by itself is a finding, and the run goes on."""
        if self._meant_to_run and not self.serve.running:
            self._bad_exits.append(f"{self.serve.log_file.name} ended by itself with {self.serve.process.returncode}")
            await self.start()

    async def end(self, number):
        """Gives the exit status."""
        self._meant_to_run = False
        self.serve.send_signal(number)
        await eventually(lambda: not self.serve.running, PATIENCE_S, what=f"the end of {self.role}")
        status = self.serve.process.returncode
        if number == signal.SIGTERM and status != 0:
            self._bad_exits.append(f"{self.serve.log_file.name} ended with {status} on SIGTERM")
        return status

    async def answers(self, path):
        return await asyncio.to_thread(http_status, self.serve.url + path) == 200

    async def _listens(self):
        if not self.serve.running:
            last_words = self.serve.log().strip().rpartition("\n")[2]
            if "Postgres" not in last_words:
                self._bad_exits.append(f"{self.serve.log_file.name} did not start: {last_words}")
            self.serve.launch()
        return await self.answers("/healthz")


class Rig:
    def __init__(self, folder, brokers, bad_exits):
        self.folder = folder
        self.bad_exits = bad_exits
        self.client = None  # for faults that act through the API, once it runs
        self.command_log = folder / "commands.jsonl"
        self.postgres = Postgres(folder / "postgres")
        self.postgres_servers = [self.postgres]  # each failover adds one
        self.brokers = cluster_nodes(folder / "kafka", brokers)
        self.kafka_servers = ",".join(broker.bootstrap_servers for broker in self.brokers)
        self.database_url = self.postgres.url("duecourse")
        commands = {COMMAND: {"argv": ["/bin/sh", "-c", _APPEND_STDIN, str(self.command_log)], "timeout_s": 3}}
        self.settings = service_settings(
            self.database_url,
            self.kafka_servers,
            TOPICS,
            commands_topic=TOPICS.commands,
            egress_allow="127.0.0.1/32",
            exec_commands=json.dumps(commands),
        )
        self.members = {role: [Member(role, self), Member(role, self)] for role in ROLES}
        self.everyone = [member for pair in self.members.values() for member in pair]
        # One fault at a time for each role, so that one of the pair is always there to take over.
        self.turns = {role: asyncio.Lock() for role in ROLES}
        self._connection = None
        self._querying = asyncio.Lock()

    async def start(self):
        self.command_log.touch()
        await in_threads(self._start_postgres, self._start_kafka)
        for member in self.everyone:
            await member.proxy.start()
        await asyncio.gather(*(member.start() for member in self.everyone))

    async def close(self):
        for member in self.everyone:
            member.serve.kill()
        for broker in self.brokers:
            broker.destroy()
        for postgres in self.postgres_servers:
            self.discard(postgres)
        for member in self.everyone:
            await member.proxy.close()
        if self._connection:
            await self._connection.close()

    def discard(self, postgres):
        """Delete the server and its data, and keep its log."""
        postgres.kill()
        if postgres.process.log.exists():
            postgres.process.log.replace(self.folder / f"{postgres.folder.name}.log")
        postgres.destroy()

    def use_postgres(self, postgres):
        """Leads every new connection to that server."""
        self.postgres = postgres
        self.database_url = self.settings["DUECOURSE_DATABASE_URL"] = postgres.url("duecourse")
        for member in self.everyone:
            member.proxy.server_port = postgres.port

    async def query(self, sql, *parameters):
        """Straight to Postgres, and waiting for it if it is down."""

        async def answer():
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = await psycopg.AsyncConnection.connect(
                        self.database_url, autocommit=True, target_session_attrs="read-write"
                    )
                return [await (await self._connection.execute(sql, parameters or None)).fetchall()]
            except psycopg.OperationalError:
                return None

        async with self._querying:
            return (await eventually(answer, PATIENCE_S, what="Postgres"))[0]

    async def count(self, rows, *parameters):
        return (await self.query(f"SELECT count(*) FROM {rows}", *parameters))[0][0]

    def _start_postgres(self):
        self.postgres.start()
        migrate(self.postgres.create_database("duecourse"))
        with psycopg.connect(self.database_url) as connection:
            connection.execute(Path(__file__).with_name("witness.sql").read_text())

    def _start_kafka(self):
        start_brokers(self.brokers)
        applied = run_duecourse("topics", "apply", "--with-platform-events", settings=self.settings)
        assert applied.returncode == 0, applied.stderr
        create_topics(self.kafka_servers, [QUEUE_TOPIC])


def start_brokers(brokers):
    for broker in brokers:
        broker.launch()
    for broker in brokers:
        broker.wait_ready()


async def in_threads(*functions):
    """Waits for all, even if one fails or we are cancelled, so that none starts a server after the clean-up."""
    threads = asyncio.gather(*(asyncio.to_thread(function) for function in functions), return_exceptions=True)
    try:
        results = await asyncio.shield(threads)
    except asyncio.CancelledError:
        await threads
        raise
    for result in results:
        if isinstance(result, BaseException):
            raise result
