"""What every case is given: the options, the servers and their databases."""

import os
from contextlib import ExitStack, contextmanager
from functools import cached_property
from urllib.parse import urlsplit

import psycopg

from scheduler.storage.schema import migrate
from tests.benchmarks.costs import listening_process
from tests.benchmarks.million import million_database
from tests.support.servers import new_database, own_kafka, own_postgres


class Bench(ExitStack):
    def __init__(self, options, results):
        super().__init__()
        self.options = options
        self.results = results
        self.runs = options.runs
        self.log_folder = None

    def start(self):
        given = os.environ.get("DUECOURSE_TEST_DATABASE_URL")
        self.postgres_is_given = bool(given)
        self.postgres = given or self.enter_context(own_postgres()).url()
        self.kafka = os.environ.get("DUECOURSE_TEST_KAFKA_BOOTSTRAP_SERVERS")
        self.kafka = self.kafka or self.enter_context(own_kafka(short_lived=False)).bootstrap_servers

    def scaled(self, count):
        return max(1, round(count * self.options.scale))

    def notice_s(self, count):
        """How long before its instant a burst is in the database: 6 s, and 20 s for 100,000."""
        return self.options.notice or min(20, 6 + max(0, count - 10_000) / 6000)

    @cached_property
    def server_processes(self):
        addresses = {"Postgres": urlsplit(self.postgres), "Kafka": urlsplit("//" + self.kafka.split(",")[0])}
        found = {
            name: listening_process(address.port) if address.hostname in ("127.0.0.1", "localhost") else None
            for name, address in addresses.items()
        }
        return {name: [process] if process else [] for name, process in found.items()}

    @cached_property
    def postgres_settings(self):
        names = ["server_version", "fsync", "synchronous_commit", "shared_buffers", "max_wal_size"]
        with psycopg.connect(self.postgres) as conn:
            return {name: conn.execute("SELECT current_setting(%s)", [name]).fetchone()[0] for name in names}

    @cached_property
    def million(self):
        """The URL of the database with a million schedules, which the cases of one invocation share."""
        return self.enter_context(million_database(self))

    @contextmanager
    def empty_database(self):
        """Gives the URL of a migrated database, and a connection to it."""
        with new_database(self.postgres) as url:
            migrate(url)
            with psycopg.connect(url, autocommit=True) as conn:
                yield url, conn
