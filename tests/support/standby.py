"""A streaming standby of a local Postgres."""

import shutil
from contextlib import contextmanager

import psycopg

from scheduler.localstack.ports import HOST
from scheduler.localstack.postgres import Postgres
from scheduler.localstack.process import Process
from tests.support.servers import open_folder
from tests.support.waiting import wait_until


def ask(server, sql):
    """Run one statement in the `postgres` database, and return its first value."""
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(sql)
        return next(iter(cursor), [None])[0] if cursor.description else None


def configure(server, name, value):
    """Change a setting of a running server, and wait until new sessions have it."""
    ask(server, f"ALTER SYSTEM SET {name} = '{value}'")
    ask(server, "SELECT pg_reload_conf()")
    wait_until(lambda: ask(server, f"SHOW {name}") == value)


def url_of_all(servers, database):
    """Return a URL that names every server, in the given order."""
    first = servers[0]
    return first.url(database).replace(f"{HOST}:{first.port}", ",".join(f"{HOST}:{each.port}" for each in servers))


class Standby(Postgres):
    """Its first start takes a base backup of `primary`, and it then follows that."""

    def __init__(self, folder, primary):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(primary.folder / "password", folder)
        super().__init__(folder, settings=primary.settings)
        self.primary = primary

    def catch_up(self):
        written = ask(self.primary, "SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: ask(self, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

    def stop_following(self):
        """Whatever the primary commits from now on is lost in a failover."""
        configure(self, "primary_conninfo", "")
        wait_until(lambda: not ask(self, "SELECT count(*) FROM pg_stat_wal_receiver"))

    def promote(self):
        assert ask(self, "SELECT pg_promote()")

    def _initialise(self, data):
        options = [
            "--write-recovery-conf",
            "--create-slot",
            "--slot=standby",
            "--checkpoint=fast",
            "--no-sync",
            "--no-manifest",
        ]
        command = [self._programs.postgres() / "pg_basebackup", "-D", data, "-d", self.primary.url(), *options]
        Process("basebackup", self.folder).run(command, account=self._account)


@contextmanager
def own_standby(primary):
    with open_folder() as folder:
        standby = Standby(folder, primary)
        try:
            standby.start()
            yield standby
        finally:
            standby.destroy()
