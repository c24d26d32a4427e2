import asyncio

from tests.support.waiting import eventually


async def days(world):
    rows = await world.sql("SELECT DISTINCT scheduled_instant::date::text AS day FROM fire ORDER BY 1")
    return [row["day"][5:] for row in rows]


async def test_old_history_is_dropped_and_explained_as_expired(world):
    await world.put(cron="0 12 5,6,7 1 *")
    for day in (5, 6, 7):
        await world.go(to=f"2027-01-0{day}T12:00:00Z")
    world.move(days=89, hours=6)
    await world.finish("retention")

    assert await days(world) == ["01-06", "01-07"]
    assert (await world.explain("2027-01-05T12:00:00Z")).verdict == "expired"
    assert (await world.explain("2027-01-07T12:00:00Z")).verdict == "succeeded"
    assert await world.faults() == []


async def test_a_day_with_an_open_run_or_a_stretch_that_reaches_into_history_is_kept(world):
    await world.put("open", at="2027-01-05T12:00:00Z", completion="reported")
    await world.put("stretch", cron="0 12 * * *", starts_at="2027-01-06T00:00:00Z")
    await world.put("done", at="2027-01-07T12:00:00Z")
    world.move(days=100)
    await world.finish("retention")
    await world.sql("UPDATE trigger_version SET late_after_s = 2000000000 WHERE name <> 'stretch'")
    await world.settle(["tick", "dispatch"])
    assert (await days(world))[:3] == ["01-05", "01-06", "01-07"]

    await world.finish("retention")
    assert await days(world) == ["01-05", "01-06", "04-14"]
    assert (await world.explain("2027-03-01T12:00:00Z", "stretch")).verdict == "skipped"


async def test_old_audit_entries_and_long_deleted_schedules_go(world):
    await world.put(cron="0 12 * * *")
    await world.go(to="12:00:00")
    await world.delete()
    world.move(days=401)
    await world.put("new", cron="0 12 * * *")
    await world.finish("retention")
    assert await world.sql("SELECT subject FROM audit_entry") == [{"subject": "new"}]
    assert await world.sql("SELECT name FROM trigger_version") == [{"name": "new"}]


async def test_dropping_a_day_does_not_block_the_tick_and_survives_an_interruption(world):
    await world.put("old", at="2027-01-05T12:00:00Z")
    await world.go(to="12:00:00")
    world.move(days=100)
    await world.put(cron="* * * * *")

    async with world.resources.database.transaction() as reader:
        await reader.execute("SELECT count(*) FROM fire")
        dropping = asyncio.create_task(world.finish("retention"))
        await eventually(lambda: world.sql("SELECT 1 FROM pg_inherits WHERE inhdetachpending"))
        world.move(60)
        await world.step("tick")
        assert await world.story() == ["12:01:00 succeeded"]
        dropping.cancel()
        await asyncio.wait([dropping])

    await world.finish("retention")
    assert await world.sql("SELECT to_regclass('fire_20270105') AS found") == [{"found": None}]


async def test_a_newer_day_whose_detach_was_interrupted_does_not_stop_an_older_one_from_going(world):
    await world.put("open", at="2027-01-05T12:00:00Z", completion="reported")
    await world.put("done", at="2027-01-06T12:00:00Z")
    await world.go(to="12:00:00")
    await world.sql("UPDATE open_run SET deadline = 'infinity'")
    world.move(to="2027-01-06T12:00:00Z")
    await world.step("tick")
    world.move(days=100)

    async with world.resources.database.transaction() as reader:
        await reader.execute("SELECT count(*) FROM fire")
        dropping = asyncio.create_task(world.finish("retention"))
        pending = "SELECT 1 FROM pg_inherits WHERE inhdetachpending AND inhrelid = to_regclass('fire_20270106')"
        await eventually(lambda: world.sql(pending))
        dropping.cancel()
        await asyncio.wait([dropping])

    await world.sql("DELETE FROM open_run")
    await world.finish("retention")
    assert await world.sql("SELECT relname FROM pg_class WHERE relname ~ '_2027010[56]$'") == []
