"""Explanations, backfill estimates and resumes read a schedule's versions a few at a time."""

import tracemalloc
from datetime import timedelta

import pytest

from scheduler.operations import backfills, pauses
from scheduler.storage import timeline_parts
from tests.support.world import at


async def ask(world, question, first, last):
    async with world.resources.database.connection() as conn:
        return await question(conn, world.resources, "acme", "job", at(first), at(last))


@pytest.mark.parametrize("versions_per_part", [1, 3, 64])
async def test_the_answers_are_the_same_wherever_the_parts_end(world, monkeypatch, versions_per_part):
    monkeypatch.setattr(timeline_parts, "VERSIONS_PER_PART", versions_per_part)
    await world.put(cron="* * * * *")
    await world.pause()
    for minute in range(1, 9):  # Each takes effect at an instant of the one before.
        world.move(to=f"09:0{minute}:00")
        await world.put(cron="* * * * *" if minute in (1, 7) else "0 0 1 1 *", description=str(minute))
    world.move(to="09:09:30")
    await world.put(cron="*/5 * * * *", max_runs=2)
    await world.resume()
    await world.run_now(scheduled_at=at("09:08:00"))
    await world.go(to="09:09:40")

    paused = await world.explain("09:02:00")
    assert (paused.verdict, paused.before, paused.after) == ("paused", None, at("09:10:00"))
    assert paused.summary.endswith("(version 2).")
    assert (await world.explain("09:15:00")).verdict == "upcoming"
    assert "max_runs (2) is reached" in (await world.explain("09:20:00")).summary
    holes = [at(each) for each in ("08:59:00", "09:00:00", "09:01:00", "09:02:00", "09:08:00")]
    assert await ask(world, backfills.estimate, "08:59:00", "09:09:00") == (5, 0, False, holes)
    too_early, by_hand = await ask(world, backfills.warnings_for, "08:59:00", "09:09:00")
    assert "from 2027-01-05T08:59:00Z on" in too_early
    assert by_hand.endswith("under a new id: 2027-01-05T09:08:00Z")
    monkeypatch.setattr(backfills, "ESTIMATED_INSTANTS", 4)
    assert await ask(world, backfills.estimate, "08:59:00", "09:09:00") == (4, 0, True, holes[:4])


async def test_the_instant_before_is_found_behind_many_versions(world, monkeypatch):
    monkeypatch.setattr(timeline_parts, "VERSIONS_PER_PART", 2)
    await world.put(cron="* * * * *")
    await world.go(to="09:01:30")
    for edit in range(6):
        world.move(1)
        await world.put(cron="0 12 * * *", description=str(edit))
    explanation = await world.explain("09:05:00")
    assert (explanation.before, explanation.after) == (at("09:01:00"), at("12:00:00"))


async def test_the_rules_of_all_versions_are_never_in_memory_together(world, monkeypatch):
    monkeypatch.setattr(timeline_parts, "VERSIONS_PER_PART", 4)
    padding, edits = 60_000, 60
    for _ in range(edits):
        world.move(1)
        rule = "DTSTART:20270101T120000" + " " * padding + "RRULE:FREQ=DAILY"
        await world.put(rrule=rule, description=str(world.now))
    await world.go(1)
    first, last = ((world.now - timedelta(minutes=ago)).isoformat() for ago in (5, 0))
    await world.explain("09:00:30")  # so that caches and lazy imports are not counted
    tracemalloc.start()
    try:
        assert (await world.explain("09:00:30")).after == at("12:00:00")
        assert (await ask(world, backfills.estimate, first, last)).would_run == 0
        assert await ask(world, backfills.warnings_for, first, last) == []
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < edits * padding / 2


async def test_a_resume_counts_what_it_missed_without_holding_all_versions(world, monkeypatch):
    monkeypatch.setattr(timeline_parts, "VERSIONS_PER_PART", 4)
    await world.put(cron="* * * * *")
    await world.pause()
    labels, edits = {f"key{n}": "x" * 256 for n in range(64)}, 50
    for edit in range(edits):
        world.move(30)
        await world.put(cron="* * * * *", labels=labels, description=str(edit))
    tracemalloc.start()
    try:
        resumed = await world.do(pauses.resume, "job")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert resumed[1:3] == (25, False)
    assert peak_bytes < edits * 64 * 256
