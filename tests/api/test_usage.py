import pytest

from scheduler.api.handlers import usage as handlers
from scheduler.operations import usage
from tests.support.api import T

NONE = dict.fromkeys(("succeeded", "failed", "skipped", "attempts", "cancelled", "unknown"), 0)


@pytest.fixture
async def billed(live):
    """`acme` has a webhook and `globex` an event at noon on 5 and 6 January. The first day is added up."""
    api, world, _ = live
    await world.put(cron="0 12 * * *", target="hook")
    await world.put(cron="0 12 * * *", tenant="globex")
    await world.go(to="12:00:00")
    await world.finish("usage")
    await world.go(days=1)
    return api


async def test_a_read_key_gets_its_own_days_with_both_ends_included(billed):
    reader = billed.using((await billed.post(f"{T}/keys", {"scope": "read"}))["key"])
    days = [NONE | {"day": f"2027-01-0{day}", "succeeded": 1, "attempts": 1} for day in (5, 6)]
    for period, expected in [("", days), ("from=2027-01-06", days[1:]), ("from=2027-01-05&to=2027-01-05", days[:1])]:
        assert (await reader.get(f"{T}/usage?{period}")).json == {"items": expected}
    assert (await reader.get(f"{T}/usage?to=2027-01-04")).json == {"items": []}


async def test_the_operator_pages_through_all_tenants_and_a_deleted_one_stays(billed, monkeypatch):
    monkeypatch.setattr(handlers, "_ROWS_PER_READ", 3)
    await billed.delete("/v1/tenants/globex")
    listed = [(item["day"][-1], item["tenant"]) for item in await billed.items("/v1/usage", limit=1)]
    assert listed == [("5", "acme"), ("5", "globex"), ("6", "acme"), ("6", "globex")]
    assert len(await billed.items("/v1/usage", tenant="globex")) == 2
    assert (await billed.get("/v1/usage.csv")).text.splitlines() == [
        "tenant,day,succeeded,failed,skipped,attempts,cancelled,unknown",
        "acme,2027-01-05,1,0,0,1,0,0",
        "globex,2027-01-05,1,0,0,0,0,0",
        "acme,2027-01-06,1,0,0,1,0,0",
        "globex,2027-01-06,1,0,0,0,0,0",
    ]
    monkeypatch.setattr(handlers, "MAX_ROWS", 3)
    assert "shorten it" in (await billed.get("/v1/usage.csv")).refused(422)


async def test_a_day_that_is_still_being_counted_is_refused_and_never_shown_in_part(billed, monkeypatch):
    monkeypatch.setattr(usage, "_COUNT_FOR_S", 0.05)
    await billed.sql("TRUNCATE usage_day")
    await billed.sql("INSERT INTO uncounted_day VALUES ('2027-01-05')")
    async with billed.resources.database.transaction() as counting:
        await counting.execute("SELECT FROM uncounted_day FOR UPDATE")
        assert "still being counted" in (await billed.get(f"{T}/usage")).refused(503)
        assert len((await billed.get(f"{T}/usage?from=2027-01-06"))["items"]) == 1
    monkeypatch.undo()
    assert [item["succeeded"] for item in (await billed.get(f"{T}/usage"))["items"]] == [1, 1]


async def test_a_bad_period_names_its_field(api):
    for query, field in [
        ("from=2027-02-30", "from"),
        ("from=1800000000", "from"),
        ("to=2027-01-05T00:00:00Z", "to"),
        ("from=2027-01-06&to=2027-01-05", "to"),
        ("first=2027-01-06", "first"),
        ("cursor=MjAyNy0xMy0wMSBhY21l", "cursor"),
    ]:
        reply = await api.get(f"/v1/usage?{query}")
        assert (reply.status, [fault["field"] for fault in reply.json["errors"]]) == (422, [field])
