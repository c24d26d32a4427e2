"""A real primary and a real streaming standby, under a process with every role."""

import asyncio
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from scheduler.localstack.ports import HOST
from scheduler.storage.database import Database
from scheduler.storage.schema import migrate
from tests.operations.operating import (
    EVERY_SECOND,
    YEARLY,
    api_of,
    created,
    only_line,
    outbox_drained,
    reaches,
    run_now,
    settings_for,
)
from tests.streams.rig import Rig, event, query
from tests.support.api import T
from tests.support.processes import run_duecourse
from tests.support.servers import own_postgres
from tests.support.standby import ask, configure, own_standby, url_of_all
from tests.support.waiting import eventually

ROLES = ["api", "worker", "relay", "streams"]
DATABASE = "duecourse"
CLIENTS = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'duecourse %'"


@pytest.fixture
def pair():
    with own_postgres(settings={"fsync": "off"}) as primary:
        migrate(primary.create_database(DATABASE))
        with own_standby(primary) as standby:
            yield primary, standby


async def test_every_role_leaves_a_read_only_server_and_is_not_ready_until_one_is_writable(
    pair, kafka_servers, topics, serve
):
    primary, standby = pair
    settings = settings_for(url_of_all([standby, primary], DATABASE), kafka_servers, topics)
    assert run_duecourse("migrate", settings=settings).returncode == 0
    process = await asyncio.to_thread(serve, ROLES, settings)
    async with api_of(process) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/job", {"recurrence": YEARLY})
        await outbox_drained(api)

        # A switchover. The old primary stays up, and ends no session.
        configure(primary, "default_transaction_read_only", "on")
        roles = {}

        async def every_role_says_why():
            roles.update((await api.get("/readyz")).json["roles"])
            return all("read-only" in " ".join(roles[role]) for role in ROLES)

        await eventually(every_role_says_why, what=lambda: str(roles))
        assert "only a read-only server answers" in only_line(run_duecourse("verify", settings=settings))
        on_standby = {"DUECOURSE_DATABASE_URL": f"{standby.url(DATABASE)}?target_session_attrs=any"}
        assert run_duecourse("verify", settings=on_standby).returncode == 0

        standby.catch_up()
        standby.promote()
        await asyncio.to_thread(process.wait_ready)
        await reaches(api, await run_now(api, "job"), "succeeded")
        await outbox_drained(api)
    await eventually(lambda: ask(primary, CLIENTS) == 0)


async def test_a_tenant_whose_suspension_a_failover_lost_does_not_run(pair, kafka_servers, topics, serve):
    primary, standby = pair
    settings = settings_for(url_of_all([primary, standby], DATABASE), kafka_servers, topics)
    platform = Rig(primary.url(DATABASE), kafka_servers, topics.platform)
    process = await asyncio.to_thread(serve, ROLES, settings)
    async with api_of(process) as api:
        for tenant in ("acme", "other"):
            await created(api, f"/v1/tenants/{tenant}", {})
            await created(api, f"/v1/tenants/{tenant}/schedules/job", {"recurrence": EVERY_SECOND})
    standby.catch_up()
    standby.stop_following()
    platform.publish(event("suspended", "acme"))
    await eventually(lambda: platform.statuses() == {"acme": "suspended"})

    primary.kill()
    platform.database_url = standby.url(DATABASE)
    assert platform.statuses() == {}
    failed_at = platform.now()
    standby.promote()

    def started():
        sql = "SELECT DISTINCT tenant_id FROM fire WHERE started_at > %s"
        return [row["tenant_id"] for row in query(platform.database_url, sql, failed_at)]

    await eventually(started, timeout=90)
    assert platform.statuses() == {"acme": "suspended"}
    await eventually(lambda: platform.query("SELECT FROM trigger WHERE tenant_id = 'acme' AND state = 'paused'"))
    assert started() == ["other"]


async def test_a_host_that_never_answers_is_passed_over_and_then_tried_last(database_url):
    server = urlsplit(database_url)
    tries = []
    async with await asyncio.start_server(lambda _, writer: tries.append(writer), HOST, 0) as silent:
        user, _, address = server.netloc.rpartition("@")
        url = server._replace(netloc=f"{user}@{HOST}:{silent.sockets[0].getsockname()[1]},{address}").geturl()
        async with Database(url, "test") as database, AsyncExitStack() as connections:
            for _ in range(6):
                await connections.enter_async_context(database.connection())
        for writer in tries:
            writer.close()
    assert len(tries) <= 3  # those that began before any connection was made
