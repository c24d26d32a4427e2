"""Commands of a tenant that the platform has deleted."""


async def test_they_are_rejected_but_for_a_running_jobs_outcome(rig, world):
    await world.put(cron="1 9 * * *", completion="reported")
    await world.go(60)
    (run,) = await world.runs()
    await world.set_status("deleted")
    await rig.read(rig.command("delete"), rig.command("run.report", None, run_id=run["id"], state="succeeded"))
    assert [row["code"] for row in await rig.rejected()] == ["tenant_deleted"]
    assert await world.story() == ["09:01:00 succeeded"] and (await world.trigger())["state"] != "deleted"
