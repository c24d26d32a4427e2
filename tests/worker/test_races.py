"""Another transaction commits between two statements of a worker's."""

from psycopg.pq import TransactionStatus

from scheduler.operations.reports import report_outcome


async def test_a_run_that_gets_its_turn_during_a_claim_does_not_start_before_its_blocker_ended(world, monkeypatch):
    await world.put(cron="* * * * *", completion="reported", overlap_policy="buffer_all")
    await world.go(60)
    await world.put("neighbour", cron="* * * * *", completion="reported")
    world.move(60)
    await world.step("tick")
    blocker, _ = await world.runs()

    async def report_just_after_the_claim_reads_the_clock(conn):
        read = world.now
        if conn.info.transaction_status == TransactionStatus.INTRANS:
            monkeypatch.undo()
            world.move(0.5)
            await report_outcome(world.resources, blocker["key"], "succeeded", None, "job")
        return read

    monkeypatch.setattr(world.clock, "now", report_just_after_the_claim_reads_the_clock)
    await world.step("dispatch")

    blocker, follower = await world.runs()
    assert follower["state"] == "running"
    assert follower["started_at"] >= blocker["finished_at"]
