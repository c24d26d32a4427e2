"""`{"in": …}` over HTTP, and the lists of rejected commands."""

from scheduler.storage import rejected_commands
from scheduler.storage.rejected_commands import RejectedCommand
from tests.support.api import START, T

S = f"{T}/schedules/timer"
TIMER = {"recurrence": {"in": "P14D"}}


async def test_in_counts_from_each_request_that_names_it_and_is_stored_as_at(api, clock):
    assert (await api.put(S, TIMER))["recurrence"] == {"at": "2027-01-19T08:30:00Z"}
    clock.advance(hours=1, milliseconds=1)
    assert (await api.patch(S, {"description": "x"}))["recurrence"] == {"at": "2027-01-19T08:30:00Z"}
    assert (await api.patch(S, TIMER))["recurrence"] == {"at": "2027-01-19T09:30:01Z"}
    assert (await api.put(S, {"recurrence": {"in": "PT0S"}}))["next_run_at"] == "2027-01-05T09:30:01Z"
    preview = await api.post("/v1/preview", TIMER | {"after": "2030-01-01T00:00:00Z", "zone": "Asia/Tokyo"})
    assert preview["instants"] == ["2030-01-15T00:00:00Z"]


async def test_a_bad_in_is_refused_by_name(api):
    for text in ("", "14d", "-P1D", "P1Y", "P999999999W", 14):
        assert "recurrence.in" in (await api.put(S, {"recurrence": {"in": text}})).refused(422), text
    assert "in stands alone" in (await api.put(S, {"recurrence": {"in": "P1D", "cron": "@daily"}})).refused(422)
    assert "any[0].in" in (await api.put(S, {"recurrence": {"any": [{"in": "P1D"}]}})).refused(422)


async def test_a_retry_with_its_idempotency_key_does_not_push_the_timer_back_or_store_its_payload(api, clock):
    body, once = TIMER | {"payload": "hush"}, {"Idempotency-Key": "k"}
    first = await api.put(S, body, headers=once)
    clock.advance(minutes=5)
    again = await api.put(S, body, headers=once)
    assert (again.status, again.json, again.headers["Idempotent-Replayed"]) == (201, first.json, "true")
    assert "hush" not in str(await api.sql("SELECT * FROM idempotency_key"))
    (await api.put(S, {"recurrence": {"in": "P1D"}}, headers=once)).refused(422)


async def test_applying_a_file_again_leaves_its_timer_where_it_is(api, clock):
    def apply(**fields):
        return api.post(f"{T}/apply", {"schedules": [{"name": "timer"} | TIMER | fields]})

    assert (await apply())["created"] == ["timer"]
    clock.advance(days=20)
    again = await apply()
    assert (again["unchanged"], again["warnings"]) == (["timer"], {})
    assert "stays at 2027-01-19T08:30:00Z" in (await apply(recurrence={"in": "P1D"}))["warnings"]["timer"][0]
    assert "delete_when_done" in (await apply(delete_when_done=True)).refused(422)


async def test_a_tenant_lists_its_own_rejected_commands_and_the_operator_lists_all(api):
    rejected = [
        RejectedCommand(tenant, f"id-{offset}", "schedule.put", "timer", "invalid", "data.zone: is unknown", 2, offset)
        for offset, tenant in enumerate(["acme", "nobody", None, "acme"])
    ]
    async with api.resources.database.connection() as conn:
        await rejected_commands.insert(conn, "schedule-commands", rejected, {"acme"}, START)
    own = await api.items(f"{T}/rejected-commands", limit=1)
    assert [(each["id"], each["cause"]) for each in own] == [(f"id-{n}", "data.zone: is unknown") for n in (3, 0)]
    assert [each["tenant_id"] for each in await api.items("/v1/rejected-commands")] == ["acme", None, "nobody", "acme"]
