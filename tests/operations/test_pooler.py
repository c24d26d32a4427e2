"""Duecourse behind a real PgBouncer."""

import asyncio
import os
import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import unquote, urlsplit

import psycopg
import pytest

from scheduler.localstack.account import unprivileged_account
from scheduler.localstack.ports import HOST, free_port, is_free
from scheduler.localstack.process import Process
from scheduler.storage.schema import check_schema
from schemas.errors import Misconfigured
from tests.operations.operating import (
    YEARLY,
    api_of,
    created,
    only_line,
    outbox_drained,
    reaches,
    run_now,
    settings_for,
)
from tests.support.api import T
from tests.support.processes import run_duecourse
from tests.support.servers import open_folder

PGBOUNCER = shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
REMEDY = "connect to Postgres directly, or set the pooler to session mode"

pytestmark = pytest.mark.skipif(PGBOUNCER is None, reason="needs PgBouncer: apt-get install pgbouncer")


@contextmanager
def pooled(database_url, mode, **options):
    """Yield the database's URL through a PgBouncer of its own."""
    server, port = urlsplit(database_url), free_port()
    with open_folder() as folder:
        (folder / "users").write_text(f'"{server.username}" "{unquote(server.password or "")}"\n')
        settings = {"listen_addr": HOST, "listen_port": port, "unix_socket_dir": "", "pool_mode": mode}
        settings |= {"auth_type": "scram-sha-256", "auth_file": folder / "users", "default_pool_size": 50, **options}
        lines = ["[databases]", f"* = host={server.hostname} port={server.port or 5432}", "[pgbouncer]"]
        (folder / "pgbouncer.ini").write_text("\n".join([*lines, *(f"{k} = {v}" for k, v in settings.items()), ""]))
        process = Process("pgbouncer", folder)
        process.launch([PGBOUNCER, folder / "pgbouncer.ini"], account=unprivileged_account())
        try:
            process.wait_until(lambda: not is_free(port))
            yield server._replace(netloc=f"{server.netloc.rpartition('@')[0]}@{HOST}:{port}").geturl()
        finally:
            process.kill()


def test_roles_and_commands_refuse_a_pooler_in_transaction_mode(database_url, kafka_servers, topics):
    with pooled(database_url, "transaction") as url:
        settings = settings_for(url, kafka_servers, topics, url="http://127.0.0.1")
        for role in ("api", "worker", "relay", "streams"):
            assert REMEDY in only_line(
                run_duecourse("serve", "--roles", role, "--port", free_port(), settings=settings)
            )
        assert REMEDY in only_line(run_duecourse("migrate", settings=settings))
        assert REMEDY in run_duecourse("doctor", settings={"DUECOURSE_DATABASE_URL": url}).stdout


@pytest.mark.parametrize(("round_robin", "idle_servers"), [(0, 1), (0, 3), (1, 1), (1, 2), (1, 4)])
def test_the_pooler_is_found_whichever_way_it_lends_its_connections(database_url, round_robin, idle_servers):
    with pooled(database_url, "transaction", server_round_robin=round_robin) as url:
        with ExitStack() as transactions:
            for _ in range(idle_servers):
                transactions.enter_context(psycopg.connect(url)).execute("SELECT")
        with pytest.raises(Misconfigured, match=REMEDY):
            check_schema(url)


async def test_every_role_works_behind_a_pooler_in_session_mode(empty_database_url, kafka_servers, topics, serve):
    with pooled(empty_database_url, "session") as url:
        settings = settings_for(url, kafka_servers, topics)
        assert run_duecourse("migrate", settings=settings).returncode == 0
        process = await asyncio.to_thread(serve, "api,worker,relay,streams", settings)
        async with api_of(process) as api:
            await created(api, T, {})
            await created(api, f"{T}/schedules/job", {"recurrence": YEARLY})
            await reaches(api, await run_now(api, "job"), "succeeded")
            await outbox_drained(api)
