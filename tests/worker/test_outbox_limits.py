"""The outbox's limits. No relay runs here, so a test takes rows out itself."""

import random

import pytest
from prometheus_client import REGISTRY

from scheduler.decisions.delivery.outbox_limits import Amount, OutboxUsage, overflowing
from schemas.errors import Unavailable
from schemas.events import OutboxEvent

LIMIT = Amount(rows=1000, bytes=1_000_000)
LARGE = {"text": "x" * 100_000}


def gauge(name):
    return REGISTRY.get_sample_value(f"duecourse_outbox_{name}")


@pytest.mark.parametrize(
    ("held", "full"),
    [
        ({"a": (499, 499_999)}, ""),
        ({"a": (500, 0)}, "a"),
        ({"a": (1, 500_000)}, "a"),
        ({"a": (10**9, 10**12), "b": (249, 0)}, "a"),
        ({"a": (500, 0), "b": (250, 0), "c": (100, 0)}, "ab"),
        ({"a": (400, 0), "b": (300, 0), "c": (300, 0)}, "abcz"),
    ],
)
def test_a_tenant_is_full_when_it_holds_as_much_as_is_free(held, full):
    usage = OutboxUsage(LIMIT, {tenant: Amount(*amount) for tenant, amount in held.items()})
    assert "".join(filter(usage.is_full, "abcz")) == full


def test_tenants_that_write_until_they_are_full_stay_within_the_limit():
    chance, usage, written = random.Random(1), OutboxUsage(LIMIT), []
    for _ in range(5000):
        if not usage.is_full(tenant := str(chance.randrange(50))):
            written.append(OutboxEvent(tenant, "events", b"x" * chance.randrange(2000)))
            usage.add(written[-1:])
    assert 900 < len(written) <= LIMIT.rows
    assert sum(len(event.body) for event in written) <= LIMIT.bytes


def test_a_tenant_overflows_when_it_alone_holds_the_limit():
    assert overflowing(LIMIT, {"a": Amount(999, 0)}) == []
    assert overflowing(LIMIT, {"a": Amount(1000, 0), "b": Amount(10, 0)}) == ["a"]


@pytest.mark.parametrize(
    ("limits", "payload"),
    [({"outbox_limit": 6}, None), ({"outbox_limit_bytes": 390_000}, LARGE)],
    ids=["rows", "bytes"],
)
async def test_a_tenant_whose_events_do_not_leave_waits_alone_and_loses_nothing(world, caplog, limits, payload):
    await world.new_worker(**limits)
    await world.put(cron="* * * * *", payload=payload)
    await world.put(cron="* * * * *", tenant="other")
    for _ in range(4):
        await world.sql("DELETE FROM outbox WHERE tenant_id = 'other'")
        await world.step("outbox")
        await world.go(60)
    assert [line.split()[1] for line in await world.story()] == ["succeeded"] * 2 + ["pending"] * 2
    assert [line.split()[1] for line in await world.story(tenant="other")] == ["succeeded"] * 4
    assert [record.tenant_id for record in caplog.records if "outbox is full" in record.message] == ["acme"]
    (stored,) = await world.sql("SELECT count(*) AS rows, sum(octet_length(body)) AS bytes FROM outbox")
    assert (gauge("full_tenants"), gauge("rows"), gauge("bytes")) == (1, stored["rows"], stored["bytes"])

    await world.sql("DELETE FROM outbox")
    await world.settle()
    assert [data["scheduled_at"][11:] for data in await world.data("triggered")] == ["09:03:00Z", "09:04:00Z"]


async def test_between_counts_a_worker_adds_what_it_writes(world):
    await world.new_worker(outbox_limit_bytes=390_000)
    await world.put(cron="* * * * *", payload=LARGE)
    for _ in range(3):
        world.move(60)
        await world.step("tick", "dispatch")
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 succeeded", "09:03:00 pending"]


async def test_a_tenant_that_holds_the_whole_limit_can_pause_and_delete_but_not_save_or_resume(world):
    await world.new_worker(outbox_limit=3)
    for name in ("job", "second", "third"):
        await world.put(name, cron="0 0 * * *")
        await world.step("outbox")

    await world.pause()
    await world.delete("second")
    await world.put(cron="0 0 * * *", tenant="other")
    for write in (
        lambda: world.put("new", cron="0 0 * * *"),
        lambda: world.put("third", cron="0 1 * * *"),
        world.resume,
    ):
        with pytest.raises(Unavailable, match="waiting for Kafka") as refusal:
            await write()
        assert refusal.value.cause == "outbox_full"
    assert await world.sql("SELECT count(*) FROM outbox WHERE tenant_id = 'acme'") == [{"count": 5}]

    await world.sql("DELETE FROM outbox")
    await world.step("outbox")
    await world.resume()


def test_stuck_tenants_that_fill_the_outbox_leave_each_other_tenant_its_reserve():
    limit, half = Amount(1_000_000, 2**31), Amount(500_000, 2**30)
    usage = OutboxUsage(limit, {"a": half, "b": half, "quiet": Amount(499, 10_000), "busy": Amount(500, 10_000)})
    assert list(filter(usage.is_full, ["a", "b", "quiet", "busy", "new"])) == ["a", "b", "busy"]
