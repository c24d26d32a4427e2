from tests.support.api import T

HOLIDAYS = f"{T}/calendars/holidays"
DAILY = {"recurrence": {"cron": "0 9 * * *"}}
CONTENT = {"dates": ["2027-01-05"], "ranges": [{"from": "2027-01-07", "to": "2027-01-08"}]}


async def test_a_calendar_moves_the_next_run_and_cannot_be_deleted_while_in_use(api):
    created = await api.put(HOLIDAYS, CONTENT)
    assert (created.status, created["ranges"]) == (201, CONTENT["ranges"])
    assert (await api.put(HOLIDAYS, CONTENT))["revision"] == 1
    job = await api.put(f"{T}/schedules/job", {**DAILY, "calendars": ["holidays"]})
    assert job["next_run_at"] == "2027-01-06T09:00:00Z"
    assert (await api.put(HOLIDAYS, {"weekly": [{"days": ["sun"]}]}, headers={"If-Match": "1"}))["revision"] == 2
    (await api.put(HOLIDAYS, CONTENT, headers={"If-Match": created.headers["ETag"]})).refused(412)
    assert "job" in (await api.delete(HOLIDAYS)).refused(409)
    await api.patch(f"{T}/schedules/job", {"calendars": []})
    assert (await api.delete(HOLIDAYS)).status == 204
    (await api.get(HOLIDAYS)).refused(404)


async def test_calendars_are_listed_by_name(api):
    names = [f"c{n:02}" for n in range(30)]
    for name in reversed(names):
        await api.put(f"{T}/calendars/{name}")
    assert [calendar["name"] for calendar in await api.items(f"{T}/calendars", limit=25)] == names


async def test_a_preview_takes_calendars_inline_or_by_name(api):
    await api.put(HOLIDAYS, CONTENT)
    inline = await api.post("/v1/preview", {**DAILY, "count": 2, "calendars": [CONTENT]})
    assert inline["instants"] == ["2027-01-06T09:00:00Z", "2027-01-09T09:00:00Z"]
    assert (await api.post(f"{T}/preview", {**DAILY, "count": 2, "calendars": ["holidays"]})).json == inline.json
    assert "nope" in (await api.post(f"{T}/preview", {**DAILY, "calendars": ["nope"]})).refused(422)


async def test_a_preview_flags_a_clock_change_in_any_listed_zone(api):
    assert "America/New_York" in (await api.get("/v1/zones"))["items"]
    body = {"recurrence": {"cron": "30 2 * * *"}, "zone": "America/New_York", "after": "2027-03-14T00:00:00Z"}
    first = (await api.post("/v1/preview", body))["details"][0]
    assert first["local"] == "2027-03-14T03:00:00-04:00"
    assert "does not exist" in first["note"]
