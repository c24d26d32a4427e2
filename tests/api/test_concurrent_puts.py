"""PUTs that wait for their tenant's turn share a transaction, and each is answered as if it had been alone."""

import asyncio
import json

import psycopg
import pytest

from scheduler.api import limiters
from scheduler.api.write_groups import WriteGroups
from tests.support.api import T
from tests.support.waiting import eventually

DAILY = {"recurrence": {"cron": "0 9 * * *"}}
WAITING = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def together(api, database_url, monkeypatch):
    """Send requests in order while the tenant is locked, so that all of them wait, and return their replies."""
    arrivals, write = asyncio.Queue(), WriteGroups.write
    monkeypatch.setattr(WriteGroups, "write", lambda *arguments: arrivals.put_nowait(1) or write(*arguments))

    async def send(*requests, meanwhile=None):
        while not arrivals.empty():
            arrivals.get_nowait()
        with psycopg.connect(database_url) as blocker:
            blocker.execute("SELECT FROM tenant FOR UPDATE")
            tasks = []
            for request in requests:
                tasks.append(asyncio.create_task(request))
                await asyncio.wait_for(arrivals.get(), 30)
            if meanwhile:
                await meanwhile()
        return await asyncio.gather(*tasks)

    return send


def put(api, name, headers=None, **fields):
    return api.put(f"{T}/schedules/{name}", DAILY | fields, headers=headers)


async def names(api):
    return [each["name"] for each in await api.items(f"{T}/schedules")]


async def test_waiting_puts_commit_together_and_each_gets_its_own_answer(api, together):
    await put(api, "edited")
    await put(api, "same")
    replies = await together(put(api, "new", payload=1), put(api, "edited", payload=2), put(api, "same"))

    seen = [(reply.status, reply["name"], reply["version"], reply["payload"]) for reply in replies]
    assert seen == [(201, "new", 1, 1), (200, "edited", 2, 2), (200, "same", 1, None)]
    for reply in replies:
        stored = await api.get(f"{T}/schedules/{reply['name']}")
        assert (reply.json, reply.headers["ETag"]) == (stored.json, stored.headers["ETag"])
    assert len(await api.sql("SELECT DISTINCT xmin::text FROM trigger_version WHERE payload_ref IS NOT NULL")) == 1


async def test_each_put_is_recorded_under_its_own_caller(api, together):
    key = await api.post(f"{T}/keys", {"scope": "write"})
    await together(put(api, "a"), put(api.using(key["key"]), "b"))

    expected = [("a", "operator"), ("b", f"key:{key['id']}")]
    versions = await api.sql("SELECT name, created_by FROM trigger_version ORDER BY 1")
    entries = await api.sql("SELECT subject, actor FROM audit_entry WHERE action = 'schedule.create' ORDER BY 1")
    events = [json.loads(row["body"])["data"] for row in await api.sql("SELECT body FROM outbox ORDER BY id")]
    assert [tuple(row.values()) for row in versions] == [tuple(row.values()) for row in entries] == expected
    assert [(data["schedule_name"], data["actor"]) for data in events] == expected


async def test_a_bad_put_gets_the_refusal_that_it_gets_alone_and_the_others_are_saved(api, together):
    await put(api, "taken")

    def bad():
        yield put(api, "untargeted", target="nowhere")
        yield put(api, "past", recurrence={"at": "2020-01-01T00:00:00Z"})
        yield put(api, "taken", {"If-None-Match": "*"}, payload=1)

    *refusals, good = await together(*bad(), put(api, "good", {"If-None-Match": "*"}))
    assert [reply.status for reply in (*refusals, good)] == [422, 422, 412, 201]
    assert [reply.json for reply in refusals] == [(await alone).json for alone in bad()]
    assert await names(api) == ["good", "taken"]


async def test_puts_of_one_name_are_saved_in_their_order(api, together):
    replies = await together(*(put(api, "job", payload=number) for number in range(3)))
    assert [(reply["version"], reply["payload"]) for reply in replies] == [(1, 0), (2, 1), (3, 2)]


async def test_waiting_puts_fill_the_quota_exactly(api, together):
    await api.put(T, {"quota_triggers": 3})
    await put(api, "old")
    *creations, edit = await together(*(put(api, f"new-{number}") for number in range(5)), put(api, "old", payload=1))
    assert sorted(reply.status for reply in creations) == [201, 201, 409, 409, 409]
    assert edit["version"] == 2
    assert len(await names(api)) == 3
    assert len(await api.sql("SELECT id FROM outbox")) == 4


async def test_a_lost_connection_fails_every_put_of_the_transaction(api, together):
    async def end_its_session():
        [waiting] = await eventually(lambda: api.sql(WAITING))
        await api.sql("SELECT pg_terminate_backend(%s, 5000)", waiting["pid"])

    replies = await together(put(api, "a"), put(api, "b"), meanwhile=end_its_session)
    assert [reply.status for reply in replies] == [503, 503]
    assert await names(api) == []


async def test_puts_that_share_a_transaction_count_toward_the_limit_on_waiting_requests(api, together, monkeypatch):
    monkeypatch.setattr(limiters, "MAX_WAITING", 2)
    replies = await together(*(put(api, name) for name in "abcd"))
    assert [reply.status for reply in replies] == [201, 201, 201, 429]


async def test_a_revoked_key_is_refused_at_once_however_busy_it_was(api):
    key = await api.post(f"{T}/keys", {"scope": "write"})

    async def statuses():
        replies = await asyncio.gather(*(api.using(key["key"]).get(f"{T}/schedules") for _ in range(8)))
        return {reply.status for reply in replies}

    assert await statuses() == {200}
    await api.delete(f"{T}/keys/{key['id']}")
    assert await statuses() == {401}
