"""The API tells workers and relays of its writes after the commit."""

from datetime import UTC, datetime

import psycopg
import pytest

from scheduler.storage.notifier import Notifier
from scheduler.storage.wakeups import Wakeups
from schemas.placement import OUTBOX_CHANNEL, WORK_CHANNEL
from tests.support.api import T, running_api

DAILY = {"recurrence": {"cron": "0 9 * * *"}}


@pytest.fixture
async def heard(database_url):
    """Wait for so many notifications, and return the channel and payload of each."""
    async with await psycopg.AsyncConnection.connect(database_url, autocommit=True) as conn:
        await conn.execute(f"LISTEN {OUTBOX_CHANNEL}; LISTEN {WORK_CHANNEL}")

        async def wait_for(count):
            return [(each.channel, each.payload) async for each in conn.notifies(timeout=30, stop_after=count)]

        yield wait_for


async def test_a_write_wakes_the_relay_and_the_worker(api, heard):
    await api.put(f"{T}/schedules/job", DAILY)
    assert [channel for channel, _ in await heard(2)] == [OUTBOX_CHANNEL, WORK_CHANNEL]


async def test_a_write_succeeds_even_if_its_hints_cannot_be_sent(api, monkeypatch):
    async def refuse(conn, _wakeups):
        await conn.execute("SELECT pg_notify('', '')")

    monkeypatch.setattr("scheduler.storage.wakeups.notify", refuse)
    monkeypatch.setattr("scheduler.storage.notifier.notify", refuse)
    assert (await api.put(f"{T}/schedules/job", DAILY)).status == 201
    await api.resources.notifier.close()


async def test_an_api_that_stops_sends_its_last_hints(database_url, heard):
    async with running_api(database_url) as api:
        for number in (1, 2):
            api.resources.notifier.send_soon(Wakeups(freed={f"tenant-{number}"}))
    assert sorted(payload for _, payload in await heard(2)) == ['["freed","tenant-1"]', '["freed","tenant-2"]']


async def test_hints_that_are_merged_keep_the_earliest_instant(api, heard):
    notifier = Notifier(api.resources.database)
    for seconds in (300, 100, 200):
        notifier.send_soon(Wakeups(due={7: datetime.fromtimestamp(seconds, UTC)}))
    await notifier.close()
    assert await heard(1) == [(WORK_CHANNEL, '["due",7,100]')]
