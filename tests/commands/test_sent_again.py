"""Commands that are sent again, or read again after a restore, fire nothing that was cancelled or has run."""

from datetime import timedelta

import pytest

from scheduler.operations.restores import prepare_restored_database
from scheduler.storage import service_switches
from tests.support.world import TENANT


async def codes(rig):
    return [row["code"] for row in await rig.rejected()]


@pytest.mark.parametrize("one_batch", [False, True])
async def test_a_rejected_put_stays_rejected_once_its_timer_has_been_cancelled(rig, world, one_batch):
    put, delete = rig.command("put", after="PT5S", calendars=["uk"]), rig.command("delete")
    for commands in [[put, delete, put]] if one_batch else [[put], [delete], [put]]:
        await rig.read(*commands)
    await world.add_calendar("uk", {"dates": ["2027-12-25"]})
    await rig.read(put, delete)
    await world.go(6)
    assert await world.story() == []
    assert await codes(rig) == ["invalid", "superseded", "superseded"]


@pytest.mark.parametrize("why", ["unknown tenant", "suspended", "sent too early"])
async def test_a_rejected_put_does_not_undo_a_later_one_whatever_it_was_rejected_for(rig, world, why):
    tenant = "other" if why == "unknown tenant" else TENANT
    ahead = timedelta(hours=25 if why == "sent too early" else 0)
    early = rig.command("put", tenant=tenant, at="2027-01-07T09:00:00Z", occurred_at=world.now + ahead)
    await world.set_status("suspended" if why == "suspended" else "active")
    await rig.read(early)
    await world.set_tenant(tenant)
    await world.set_status("active")
    later = rig.command("put", tenant=tenant, at="2027-01-09T09:00:00Z")
    await rig.read(later)
    world.move(hours=2)
    await rig.read(early, later)
    assert await rig.audit(tenant) == ["create job"]


async def test_a_rejected_pause_does_not_stop_a_timer_that_was_set_after_it(rig, world):
    commands = [rig.command("pause"), rig.command("put", after="P1D")]
    await rig.read(*commands)
    await rig.read(*commands)
    assert await rig.audit() == ["create job"]


async def test_rejected_commands_apply_when_they_are_sent_again_in_their_order(rig, world):
    commands = [rig.command("put", after=each, calendars=["uk"]) for each in ("P1D", "P2D")] + [rig.command("pause")]
    await rig.read(*commands)
    await world.add_calendar("uk", {"dates": ["2027-12-25"]})
    await rig.read(commands[0])
    await rig.read(*commands)
    assert await rig.audit() == ["create job", "update job", "pause job"]


async def test_the_id_of_a_superseded_command_can_be_used_for_a_new_one(rig, world):
    await rig.read(rig.command("put", id="same", after="P1D", calendars=["uk"]), rig.command("delete"))
    world.move(1)
    await rig.read(rig.command("put", id="same", after="P1D"))
    assert await rig.audit() == ["create job"]


async def test_the_order_of_rejections_expires_with_the_ids_of_applied_commands(rig, world):
    await rig.read(rig.command("pause"))
    kept = "SELECT digest FROM rejection_order UNION ALL SELECT digest FROM rejection_count"
    assert len(await world.sql(kept)) == 2
    world.move(hours=23)
    await world.finish("retention")
    assert len(await world.sql(kept)) == 2
    world.move(hours=2)
    await world.finish("retention")
    assert await world.sql(kept) == []


async def test_a_put_that_follows_a_put_that_deleted_its_timer_does_not_reuse_a_schedules_id(rig, world):
    first, moved = (rig.command("put", after=each, delete_when_done=True) for each in ("PT5S", "PT9S"))
    await rig.read(first, moved)
    world.move(30)
    await rig.read()
    await world.settle()
    later = rig.command("put", after="P3D")
    await rig.read(later, rig.command("delete"))
    world.move(hours=49)
    await rig.read(first)
    rig.reader.on_set_aside = lambda: pytest.fail("the batch failed, and its commands were tried one by one")
    await rig.read(moved, later)
    assert (await rig.audit())[-3:] == ["create job", "delete job", "create job"]


async def restore_empty_backup(rig):
    """Forgets every schedule, run and command, and starts a new reader."""
    world = rig.world
    ids = ", ".join(f"command_id_{number}" for number in range(4))
    await world.sql(f"TRUNCATE trigger, due_index_row, fire, open_run, outbox, command_position, {ids} CASCADE")
    await prepare_restored_database(world.resources, world.now)
    async with world.resources.database.transaction() as conn:
        await service_switches.set_dispatch_held(conn, False)
    world.move(minutes=10)
    await rig.start()
    await rig.read()
    await world.settle()


async def run_ids(world):
    return {data["run_id"] for data in await world.data("triggered")}


async def test_after_a_restore_what_commands_ran_since_the_backup_runs_under_the_same_ids(rig, world):
    await rig.read(
        rig.command("put", "plain", after="PT5S", delete_when_done=True),
        *(rig.command("put", "moved", after=each, delete_when_done=True) for each in ("PT5S", "PT9S")),
        rig.command("put", "reset", after="PT5S"),
        rig.command("delete", "reset"),
        rig.command("put", "reset", after="PT6S"),
        rig.command("put", "reused", after="PT5S", delete_when_done=True),
        rig.command("put", "yearly", cron="0 0 1 1 *"),
        rig.command("run", "yearly", occurred_at=world.now - timedelta(seconds=2)),
    )
    world.move(30)
    await rig.read()
    await world.settle()
    first_use = (await world.runs("reused"))[0]["id"]
    await rig.read(rig.command("put", "reused", after="PT5S", delete_when_done=True))
    world.move(30)
    await rig.read()
    await world.settle()
    ran = await run_ids(world)
    assert len(ran) == 6

    await restore_empty_backup(rig)
    assert await run_ids(world) == ran - {first_use}
    assert await world.faults() == []


async def test_after_a_restore_a_put_that_may_not_create_leaves_the_timer_that_it_replaces(rig, world):
    await rig.read(rig.command("put", after="PT5S", delete_when_done=True))
    world.move(30)
    again = rig.command("put", after="P1D", delete_when_done=True)
    world.move(30)
    await prepare_restored_database(world.resources, world.now - timedelta(seconds=59))
    await world.set_status("suspended")
    await rig.start()
    await rig.read(again)
    assert await rig.audit() == ["create job", "update job"]
