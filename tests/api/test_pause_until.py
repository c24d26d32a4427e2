"""A pause that ends by itself."""

import pytest

from scheduler.exports import exported_schedule
from tests.support.api import T

S = f"{T}/schedules/job"
MINUTELY = {"recurrence": {"cron": "* * * * *"}, "missed_policy": "all"}
UNTIL = "2027-01-05T08:35:00Z"


async def pause(api, definition=MINUTELY, until=UNTIL):
    await api.put(S, definition)
    return await api.post(f"{S}/pause", {"reason": "move", "until": until})


async def test_instants_run_from_until_on_although_nothing_has_recorded_the_end(live):
    api, world, _ = live
    paused = await pause(api)
    assert (paused["state"], paused["next_run_at"]) == ("paused", UNTIL)
    assert paused["pause"]["until"].startswith(UNTIL[:-1])
    assert "until 2027-01-05T08:35:00Z" in (await world.explain("08:34:00")).summary
    assert [(await world.explain(at)).verdict for at in ("08:34:00", "08:35:00")] == ["paused", "upcoming"]

    for minute in ("08:34:00", "08:35:00", "08:36:00"):
        await world.go(to=minute)

    assert await world.story() == ["08:35:00 succeeded", "08:36:00 succeeded"]
    assert [(each["state"], each["pause"]) for each in await api.items(f"{T}/schedules", state="live")] == [
        ("live", None)
    ]
    assert await api.items(f"{T}/schedules", state="paused") == []
    assert await world.faults() == []


async def test_a_late_worker_records_the_end_once_and_at_its_own_time(live):
    api, world, _ = live
    await pause(api)
    world.move(to="08:37:30")
    await world.step("pause_ends", "pause_ends")
    await world.settle()

    assert await world.story() == ["08:35:00 succeeded", "08:36:00 succeeded", "08:37:00 succeeded"]
    [resumed] = await world.events("schedule.resumed")
    assert resumed["occurred_at"].startswith(UNTIL[:-1])
    assert (resumed["data"]["actor"], resumed["data"]["reason"]) == ("system", "pause_expired")
    assert (await world.data("paused"))[0]["until"].startswith(UNTIL[:-1])
    entry = (await api.items(f"{S}/audit"))[0]
    assert (entry["action"], entry["at"][:19]) == ("schedule.resume", UNTIL[:-1])
    assert await world.faults() == []


@pytest.mark.parametrize(("method", "path"), [("POST", "/pause"), ("POST", "/resume"), ("DELETE", "")])
async def test_a_change_that_comes_before_the_worker_records_the_end_first(live, method, path):
    api, world, _ = live
    await pause(api)
    world.move(to="08:35:30")
    assert (await api.request(method, S + path)).status < 300
    await world.step("pause_ends")
    await world.settle()

    assert [each["reason"] for each in await world.data("resumed")] == ["pause_expired"]
    assert len(await world.story()) == 1
    assert await world.faults() == []


async def test_an_edit_an_early_resume_and_a_new_end_all_move_the_next_run(live):
    api, world, _ = live
    await pause(api)
    assert (await api.patch(S, {"recurrence": {"cron": "*/2 * * * *"}}))["next_run_at"] == "2027-01-05T08:36:00Z"
    world.move(10)
    moved = await api.post(f"{S}/pause", {"until": "2027-01-05T08:39:00Z"})
    assert (moved["pause"]["reason"], moved["next_run_at"]) == ("move", "2027-01-05T08:40:00Z")
    world.move(10)
    assert (await api.post(f"{S}/pause"))["next_run_at"] is None
    await world.go(to="08:41:00")
    resumed = await api.post(f"{S}/resume")
    assert (resumed["next_run_at"], resumed["instants_missed"]) == ("2027-01-05T08:42:00Z", 5)
    assert await world.story() == []


@pytest.mark.parametrize(
    ("definition", "story"),
    [
        ({"recurrence": {"at": "2027-01-05T08:33:00Z"}}, ["08:33:00 cancelled paused"]),
        ({"recurrence": {"at": "2027-01-05T08:35:00Z"}}, ["08:35:00 succeeded"]),
        (MINUTELY | {"ends_at": "2027-01-05T08:33:00Z"}, []),
    ],
)
async def test_a_schedule_whose_last_instant_is_by_the_end_of_the_pause_is_then_finished(live, definition, story):
    api, world, _ = live
    assert not (await pause(api, definition))["finished"]
    await world.go(to="08:35:00")
    await world.step("pause_ends")
    await world.settle()

    assert await world.story() == story
    assert (await api.get(S))["finished"]
    assert await world.faults() == []


async def test_a_pause_that_ends_during_a_suspension_runs_nothing_until_that_ends(live):
    api, world, _ = live
    await pause(api)
    await world.set_status("suspended")
    await world.go(to="08:36:10")
    await world.step("pause_ends")
    await world.settle()
    assert ((await api.get(S))["pause"]["reason"], await world.story()) == ("tenant_suspended", [])

    await world.set_status("active")
    await world.settle()
    assert await world.story() == ["08:35:00 succeeded", "08:36:00 succeeded"]
    assert await world.faults() == []


async def test_an_until_that_has_passed_is_refused(api):
    assert (await pause(api, until="2027-01-05T08:00:00Z")).refused(422) == "until: must be in the future"
    assert (await api.get(S))["state"] == "live"


async def test_a_file_carries_the_end_of_a_pause_and_pauses_nothing_once_that_has_passed(live):
    api, world, _ = live
    item = exported_schedule((await pause(api)).json)

    async def apply(**changes):
        return await api.post(f"{T}/apply", {"schedules": [item | changes]})

    assert (await apply())["paused"] == []
    assert (await apply(name="copy"))["paused"] == ["copy"]
    assert (await api.get(f"{T}/schedules/copy"))["next_run_at"] == UNTIL
    assert (await apply(paused_until="2027-01-05T08:34:00Z"))["paused"] == ["job"]
    assert (await api.get(S))["pause"]["reason"] == "move"
    edit = await api.patch(S, {"recurrence": {"cron": "*/2 * * * *"}}, dry_run="true")
    assert edit["removed"][0] == UNTIL
    assert "paused_until" in (await apply(paused=False)).refused(422)
    world.move(to="08:36:00")
    assert ((await apply())["paused"], (await api.get(S))["state"]) == ([], "live")
