import pytest

from schemas.errors import Conflict, InvalidInput
from tests.support.processes import SECRET_KEYS
from tests.support.world import at


async def test_an_edit_never_fires_a_past_time(world):
    await world.put(cron="0 12 * * *")
    world.move(to="10:00:30")
    await world.put(cron="0 10 * * *")
    await world.go(to="11:00:00")
    assert await world.story() == []


async def test_the_old_time_does_not_fire_once_more(world):
    await world.put(cron="0 10 * * *")
    await world.put(cron="0 11 * * *")
    await world.go(to="10:00:00")
    await world.go(to="11:00:00")
    assert await world.story() == ["11:00:00 succeeded"]


async def test_an_instant_that_was_due_before_an_edit_runs_under_the_old_version(world):
    await world.put(cron="1 9 * * *", payload="old")
    world.move(to="09:01:05")
    await world.put(cron="10 1 9 * * *", payload="middle")
    world.move(to="09:01:15")
    await world.put(cron="20 1 9 * * *", payload="new")
    await world.go(to="09:01:30")

    sent = [
        (data["scheduled_at"][11:], data["schedule_version"], data["payload"]) for data in await world.data("triggered")
    ]
    assert sent == [("09:01:00Z", 1, "old"), ("09:01:10Z", 2, "middle"), ("09:01:20Z", 3, "new")]
    assert await world.faults() == []


async def test_saving_an_unchanged_schedule_keeps_a_run_that_waits_out_its_jitter(world):
    await world.put(cron="0 10 * * *", jitter_s=86_000, payload={"a": 1, "b": 2})
    await world.go(to="10:00:00")
    saved = await world.put(cron="0 10 * * *", jitter_s=86_000, payload={"b": 2, "a": 1})
    await world.go(86_000)

    assert saved.outcome == "unchanged"
    assert await world.story() == ["10:00:00 succeeded"]
    assert await world.data("updated") == []


async def test_a_payload_that_python_calls_equal_is_still_a_change(world):
    await world.put(cron="0 10 * * *", payload=[1, 1111])
    assert (await world.put(cron="0 10 * * *", payload=[1, True])).changed == ["payload"]


async def test_an_edit_keeps_an_intervals_phase(world):
    await world.put(every="PT10M")
    world.move(to="09:07:00")
    await world.put(every="PT10M", description="edited")
    await world.go(to="09:10:00")
    assert await world.story() == ["09:10:00 succeeded"]


async def test_resume_does_not_fire_what_was_paused(world):
    await world.put(cron="* * * * *", missed_policy="all")
    await world.pause()
    await world.put(cron="* * * * *", missed_policy="all", description="an edit does not undo a pause")
    await world.go(to="09:05:30")
    await world.resume()
    await world.go(to="09:06:00")
    assert await world.story() == ["09:06:00 succeeded"]
    assert await world.faults() == []


@pytest.mark.parametrize(("stop", "cause"), [("pause", "paused"), ("delete", "deleted")])
async def test_an_instant_that_was_due_when_the_schedule_stopped_has_a_record(world, stop, cause):
    await world.put(cron="* * * * *")
    world.move(to="09:01:00.005")
    await getattr(world, stop)()
    await world.go(to="09:01:30")
    await world.go(to="09:03:00")
    assert await world.story() == [f"09:01:00 cancelled {cause}"]
    assert await world.data("triggered") == []
    assert await world.faults() == []


async def test_a_pause_cancels_waiting_runs_and_a_manual_run_still_works(world):
    await world.put(cron="0 10 * * *", jitter_s=86_000)
    await world.go(to="10:00:00")
    await world.pause()
    await world.run_now()
    await world.run_now()
    await world.settle()
    assert await world.story() == [
        "10:00:00 cancelled paused",
        "10:00:00 manual succeeded",
        "10:00:00 manual succeeded",
    ]
    assert [run["sequence"] for run in await world.runs()] == [0, 2, 3]
    assert [data["state"] for data in await world.data("run.skipped")] == ["cancelled"]


@pytest.mark.parametrize(
    "damage",
    [
        """UPDATE trigger_version SET recurrence = '{"cron": "nonsense"}' WHERE name = 'bad'""",
        "UPDATE trigger_version SET recurrence = '7' WHERE name = 'bad'",
        "UPDATE trigger_version SET zone = 'Mars/Olympus' WHERE name = 'bad'",
        "UPDATE trigger_version SET payload_ref = 'garbage' WHERE name = 'bad'",
        "UPDATE trigger_version SET calendars = '7' WHERE name = 'bad'",
    ],
)
async def test_a_corrupt_row_is_set_aside_and_its_batch_goes_on(world, damage):
    for name in ("first", "bad", "last"):
        await world.put(name, cron="* * * * *", payload=name)
    await world.sql(damage)
    await world.go(60)

    assert sorted(data["payload"] for data in await world.data("triggered")) == ["first", "last"]
    assert [(d["schedule_name"], d["actor"], d["reason"]) for d in await world.data("paused")] == [
        ("bad", "system", "undecidable")
    ]

    await world.put("bad", cron="* * * * *", payload="mended")
    await world.go(60)
    assert (await world.story("bad"))[-1] == "09:02:00 succeeded"


async def test_a_due_row_that_names_no_version_is_mended_and_loses_nothing(world):
    for name in ("first", "bad", "last"):
        await world.put(name, cron="* * * * *")
    bad = (await world.trigger("bad"))["trigger_id"]
    await world.sql("UPDATE due_index_row SET version_id = gen_random_uuid() WHERE trigger_id = %s", bad)
    await world.go(60)
    assert await world.story("bad") == ["09:01:00 succeeded"]


async def test_a_schedule_set_aside_for_a_lost_key_runs_again_once_the_key_is_back(world):
    await world.put(cron="* * * * *", payload="secret")
    await world.new_worker(secret_keys=["another-key-of-32-characters-or-more"])
    await world.go(60)
    assert (await world.explain("09:01:00")).verdict == "paused"

    await world.new_worker(secret_keys=["another-key-of-32-characters-or-more", SECRET_KEYS])
    await world.go(1)
    await world.go(59)
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 succeeded"]


async def test_a_clock_that_steps_back_repeats_nothing_even_through_an_edit_and_a_pause(world):
    await world.put(cron="* * * * *")
    await world.go(to="09:01:00")
    await world.go(to="09:02:00")
    await world.go(to="09:00:30")
    await world.put(cron="*/30 * * * * *")
    await world.pause()
    await world.resume()
    for time in ("09:01:00", "09:01:30", "09:02:00", "09:02:30"):
        await world.go(to=time)
    assert await world.story() == ["09:01:00 succeeded", "09:02:00 succeeded", "09:02:30 succeeded"]
    assert await world.faults() == []


async def test_a_dry_run_shows_what_an_edit_adds_and_removes_and_changes_nothing(world):
    await world.put(cron="0 10,12 * * *")
    before = await world.events()
    saved = await world.put(cron="0 12,14 * * *", dry_run=True)

    assert saved.added[:2] == [at("14:00:00"), at("2027-01-06T14:00:00Z")]
    assert saved.removed[:2] == [at("10:00:00"), at("2027-01-06T10:00:00Z")]
    assert await world.events() == before
    assert await world.sql("SELECT count(*) FROM trigger_version") == [{"count": 1}]


async def test_an_at_that_has_just_passed_runs_and_an_older_one_is_refused(world):
    await world.put(at="2027-01-05T08:59:30Z")
    with pytest.raises(InvalidInput, match=r"recurrence\.at.*past"):
        await world.put("old", at="2027-01-05T08:58:00Z")
    await world.settle()
    assert await world.story() == ["08:59:30 succeeded"]

    world.move(hours=1)
    await world.put(at="2027-01-05T08:59:30Z", description="an unchanged `at` may be long past")
    await world.put(at="2027-01-05T09:59:50Z")
    await world.settle()
    assert await world.story() == ["08:59:30 succeeded", "09:59:50 succeeded"]
    assert await world.faults() == []


async def test_an_at_cannot_reach_back_over_instants_that_have_run(world):
    await world.put(every="PT1S")
    await world.go(10)
    with pytest.raises(InvalidInput, match="has been due"):
        await world.put(at="2027-01-05T09:00:05Z")


async def test_bounds_include_both_ends(world):
    await world.put(cron="* * * * *", starts_at="2027-01-05T09:02:00Z", ends_at="2027-01-05T09:03:00Z")
    for _ in range(5):
        await world.go(60)
    assert await world.story() == ["09:02:00 succeeded", "09:03:00 succeeded"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"starts_at": "2027-03-01T00:00:00Z", "ends_at": "2027-02-01T00:00:00Z"}, "ends_at"),
        ({"ends_at": "2026-01-01T00:00:00Z"}, "ends_at"),
        ({"starts_at": "2027-02-01T10:00:00Z", "ends_at": "2027-02-01T11:00:00Z"}, "ends_at"),
        ({"calendars": ["nowhere"]}, "calendar nowhere"),
        ({"target": "nowhere"}, "target nowhere"),
    ],
)
async def test_an_impossible_definition_is_refused_by_name(world, fields, named):
    with pytest.raises(InvalidInput, match=named):
        await world.put(cron="0 9 * * *", **fields)


async def test_max_runs_counts_only_scheduled_runs_that_were_not_skipped(world):
    await world.add_calendar("quiet", {"ranges": [{"from": "2027-01-05T10:02:00", "to": "2027-01-05T10:03:00"}]})
    fields = {"cron": "* * * * *", "zone": "Europe/Berlin", "calendars": ["quiet"]}
    await world.put(max_runs=2, **fields)
    await world.run_now()
    for _ in range(5):
        await world.go(60)
    await world.put(max_runs=3, **fields)
    for _ in range(2):
        await world.go(60)

    assert await world.story() == [
        "09:00:00 manual succeeded",
        "09:01:00 succeeded",
        "09:02:00 skipped calendar",
        "09:03:00 succeeded",
        "09:06:00 succeeded",
    ]
    assert await world.faults() == []
    assert "max_runs (2)" in (await world.explain("09:04:00")).summary


async def test_delete_when_done_waits_for_the_last_run_to_end(world, hook):
    hook.script = [503]
    await world.put(at="2027-01-05T09:01:00Z", target="hook", delete_when_done=True)
    await world.go(60)
    assert (await world.trigger())["state"] == "live"

    await world.go(10)
    assert await world.story() == ["09:01:00 succeeded"]
    assert [data["actor"] for data in await world.data("deleted")] == ["system"]


async def test_a_finished_schedule_does_not_count_toward_the_quota_until_an_edit_revives_it(world):
    await world.set_tenant(quota_triggers=1)
    await world.put("once", at="2027-01-05T09:01:00Z")
    with pytest.raises(Conflict, match="quota_triggers"):
        await world.put(cron="* * * * *")
    await world.go(60)
    await world.put(cron="* * * * *")
    with pytest.raises(Conflict, match="quota_triggers"):
        await world.put("once", at="2027-01-06T09:00:00Z")
