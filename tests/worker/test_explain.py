import pytest

from scheduler.recurrence import TZDATA_VERSION
from schemas.errors import InvalidInput, NotFound
from tests.support.world import at


async def test_a_time_that_did_not_exist(world):
    world.move(to="2027-03-13T12:00:00Z")
    await world.put(cron="30 2 * * *", zone="America/New_York")
    await world.go(to="2027-03-14T07:00:00Z")
    await world.sql("DELETE FROM outbox")

    explanation = await world.explain("2027-03-14T02:30")

    assert explanation.summary == (
        "02:30 did not exist on 14 March 2027 in America/New_York; "
        f"it ran at 03:00 and succeeded (version 1, tzdata {TZDATA_VERSION})."
    )
    assert (explanation.verdict, explanation.run) == ("succeeded", (await world.runs())[0]["key"])
    assert (explanation.before, explanation.after) == (None, at("2027-03-15T06:30:00Z"))


async def test_a_wildcard_job_makes_up_nothing_for_a_gap(world):
    await world.put(cron="*/30 * * * *", zone="America/New_York")
    explanation = await world.explain("2027-03-14T02:30")
    assert explanation.verdict == "not_due"
    assert "did not exist" in explanation.summary
    assert (explanation.before, explanation.after) == (at("2027-03-14T06:30:00Z"), at("2027-03-14T07:00:00Z"))


async def test_a_time_that_happened_twice(world):
    await world.put(cron="30 1 * * *", zone="America/New_York")
    first = await world.explain("2027-11-07T01:30")
    second = await world.explain("2027-11-07T06:30:00Z")
    assert (first.verdict, second.verdict) == ("upcoming", "not_due")
    assert "happened twice" in first.summary
    assert "the one at 2027-11-07T06:30:00Z is not due" in first.summary
    assert "second pass" in second.summary


async def test_each_verdict_says_why(world):
    await world.put(cron="* * * * *", missed_policy="skip", late_after_s=5, ends_at="2027-01-06T00:00:00Z")
    await world.go(to="09:01:00")
    await world.pause(reason="migration")
    world.move(to="09:02:30")
    await world.resume()
    await world.go(to="09:05:30")
    world.move(to="09:06:01")

    expected = {
        "2026-01-01T00:00:00Z": ("expired", "older than the history"),
        "08:00:00": ("not_due", "only created at 2027-01-05T09:00:00Z"),
        "09:01:00": ("succeeded", "still in the outbox"),
        "09:01:30": ("not_due", "does not name it"),
        "09:02:00": ("paused", 'operator paused the schedule at 2027-01-05T09:01:00Z with the reason "migration"'),
        "09:04:00": ("skipped", "from 2027-01-05T09:03:00Z through 2027-01-05T09:05:00Z"),
        "09:04:30": ("not_due", "does not name it"),
        "09:06:00": ("overdue", "no worker has decided it"),
        "09:07:00": ("upcoming", "still to come"),
        "2027-01-07T00:00:00Z": ("not_due", "after ends_at"),
    }
    for time, (verdict, words) in expected.items():
        explanation = await world.explain(time)
        assert (explanation.verdict, words in explanation.summary) == (verdict, True), explanation.summary


async def test_a_failure_is_explained_with_its_last_attempt(world, hook):
    hook.status = 404
    await world.put(cron="* * * * *", target="hook")
    await world.go(60)
    summary = (await world.explain("09:01:00")).summary
    assert "failed after 1 attempt because the target rejected it (rejected)" in summary
    assert "404" in summary


async def test_a_reused_name_is_explained_by_the_schedule_that_had_it_then(world):
    await world.put(cron="* * * * *")
    await world.go(60)
    await world.delete()
    assert "was deleted" in (await world.explain("09:02:00")).summary
    world.move(to="09:10:00")
    await world.put(cron="0 0 * * *")
    assert (await world.explain("09:01:00")).verdict == "succeeded"


@pytest.mark.parametrize("text", ["yesterdayT", "2027-02-30T10:00", "0001-01-01T00:00", "9999-12-31T23:59:59Z"])
async def test_a_bad_time_is_refused(world, text):
    await world.put(cron="* * * * *")
    with pytest.raises(InvalidInput, match="at: "):
        await world.explain(text)


async def test_an_unknown_schedule_is_not_found(world):
    with pytest.raises(NotFound):
        await world.explain("09:00:00")
