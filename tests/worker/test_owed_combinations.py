"""Owed runs where two features meet."""

import asyncio
from functools import partial

import pytest

from scheduler.operations import backfills, dead_letters, restores
from scheduler.storage import backfills as stored_backfills
from schemas.errors import Conflict
from tests.support.waiting import eventually
from tests.support.world import TENANT, at

WAITING_FOR_A_LOCK = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


async def test_a_tzdata_update_during_a_block_does_not_make_later_instants_missed(world):
    await world.put(at="2027-01-05T09:01:00Z")
    await world.block("quota_exceeded")
    await world.go(to="09:01:30")
    await world.sql("UPDATE due_index_row SET tzdata_version = '2000a'")
    await world.unblock()
    await world.settle()

    await world.put(cron="* * * * *", ends_at="2027-01-05T10:00:00Z")
    await world.go(to="09:02:00")

    assert await world.story() == ["09:01:00 succeeded", "09:02:00 succeeded"]
    assert not await world.sql("SELECT FROM audit_entry WHERE action = 'schedule.retime'")


async def test_a_tzdata_update_during_a_suspension_does_not_cost_an_edited_schedule_its_instants(world):
    await world.put(cron="0 12 * * *")
    await world.block("tenant_suspended")
    await world.go(10)
    await world.sql("UPDATE due_index_row SET tzdata_version = '2000a'")
    await world.unblock()
    await world.settle()

    await world.put(cron="* * * * *")
    await world.go(to="09:01:00")

    assert await world.story() == ["09:01:00 succeeded"]


async def dead_letter_of_a_first_version(world, **fields):
    await world.put(at="2027-01-05T09:01:00Z", catchup_horizon_s=60, **fields)
    await world.go(to="10:00:00")
    (run,) = await world.runs()
    return run["key"]


async def test_a_dead_letter_from_before_delete_when_done_was_set_can_be_redriven_after_the_deletion(world):
    key = await dead_letter_of_a_first_version(world)
    await world.put(at="2027-01-05T10:01:00Z", delete_when_done=True)
    await world.go(to="10:01:00")
    assert (await world.trigger())["state"] == "deleted"

    await world.do(dead_letters.redrive, key)
    await world.settle()

    assert await world.story() == ["09:01:00 succeeded", "10:01:00 succeeded"]


async def test_a_dead_letter_of_a_schedule_that_its_owner_deleted_is_not_redriven(world):
    key = await dead_letter_of_a_first_version(world, delete_when_done=True)
    await world.put(cron="0 12 * * *")
    await world.delete()

    with pytest.raises(Conflict, match="is deleted"):
        await world.do(dead_letters.redrive, key)


async def test_a_one_off_that_gained_delete_when_done_as_a_dead_letter_is_deleted_once_it_has_run(world):
    key = await dead_letter_of_a_first_version(world)
    await world.put(at="2027-01-05T09:01:00Z", catchup_horizon_s=60, delete_when_done=True)
    await world.settle()
    assert (await world.trigger())["state"] == "live"

    await world.do(dead_letters.redrive, key)
    await world.settle()

    assert (await world.trigger())["state"] == "deleted"


async def test_a_bulk_redrive_leaves_the_instant_that_a_backfill_took_while_it_waited_for_the_lock(world):
    await world.put(at="2027-01-05T09:01:00Z")
    await world.pause()
    await world.go(to="09:02:00")
    backfill_id = await world.backfill("09:00:30", "09:01:30")
    trigger_id = (await world.trigger())["trigger_id"]

    async with world.worker.context.transaction() as work:
        backfill = await stored_backfills.get(work.conn, trigger_id, backfill_id)
        await backfills.step(work, backfill, world.worker.context.versions.payloads, may_deliver=True)
        redriving = asyncio.create_task(world.redrive_all(include_paused=True))
        await eventually(lambda: world.sql(WAITING_FOR_A_LOCK))
    await redriving
    await world.settle()

    assert await world.story() == ["09:01:00 cancelled paused", "09:01:00 backfill succeeded"]


@pytest.mark.parametrize("overlap_policy", ["skip", "replace"])
async def test_instants_that_run_again_after_a_restore_take_turns_even_if_they_are_not_late(world, overlap_policy):
    await world.put(cron="* * * * *", overlap_policy=overlap_policy, late_after_s=3600)
    world.move(to="09:03:30")
    await restores.prepare_restored_database(world.resources, at("09:03:10"))
    await world.settle()

    assert await world.story() == ["09:01:00 pending", "09:02:00 pending", "09:03:00 pending"]


@pytest.mark.parametrize("stop", ["pause", "block"])
async def test_a_backfill_of_instants_that_may_have_run_before_a_restore_needs_consent(world, stop):
    await world.put(cron="* * * * *")
    await (world.pause() if stop == "pause" else world.block("tenant_suspended"))
    await world.settle()
    await world.sql("UPDATE clock_state SET seen_at = %s", at("09:03:30"))
    world.move(to="09:10:30")
    await restores.prepare_restored_database(world.resources, at("09:08:30"))

    async with world.resources.database.connection() as conn:
        warnings_for = partial(backfills.warnings_for, conn, world.resources, TENANT, "job")
        (warning,) = await warnings_for(at("09:01:00"), at("09:10:00"))
        assert "from 2027-01-05T09:03:30Z through 2027-01-05T09:08:30Z may have run" in warning
        assert not await warnings_for(at("09:01:00"), at("09:03:00"))
        assert not await warnings_for(at("09:09:00"), at("09:10:00"))
    await world.set_status("active")
    with pytest.raises(Conflict) as refused:
        await world.backfill("09:01:00", "09:10:00")
    assert refused.value.cause == "may_have_run"
    started = await world.do(partial(backfills.start, allow_repeats=True), "job", at("09:01:00"), at("09:10:00"))
    assert started.state == "running"


async def test_a_backfill_over_instants_that_ran_again_after_a_restore_is_not_refused(world):
    await world.put(cron="* * * * *")
    world.move(to="09:03:30")
    await restores.prepare_restored_database(world.resources, at("09:03:10"))
    await world.settle()

    await world.backfill("09:01:00", "09:03:00")
    await world.settle()

    assert await world.story() == ["09:01:00 pending", "09:02:00 pending", "09:03:00 pending"]
