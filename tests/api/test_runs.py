import asyncio

from tests.support.api import T

S = f"{T}/schedules/job"
MINUTELY = {"recurrence": {"cron": "* * * * *"}}


async def minutes(api, path, **query):
    return [run["scheduled_at"][14:16] for run in await api.items(path, **query)]


async def test_runs_are_listed_newest_first_and_outlive_their_schedule(live):
    api, world, _ = live
    await api.put(S, {**MINUTELY, "zone": "Asia/Tokyo"})
    for _ in range(3):
        await world.go(60)
    assert await minutes(api, f"{T}/runs", limit=2) == ["33", "32", "31"]
    assert await minutes(api, f"{S}/runs", since="2027-01-05T09:32:00+01:00") == ["33", "32"]
    assert await minutes(api, f"{S}/runs", until="2027-01-05T08:32:00Z", state="succeeded") == ["32", "31"]
    assert await minutes(api, f"{S}/runs", state="failed") == await minutes(api, f"{S}/runs", origin="manual") == []
    [listed] = await api.items(f"{T}/schedules", recent=2)
    assert [run["state"] for run in listed["recent"]] == ["succeeded"] * 2
    run = await api.get(f"{T}/runs/{listed['recent'][0]['id']}")
    assert (run["scheduled_local"], run["due_at"]) == ("2027-01-05T17:33:00+09:00", "2027-01-05T08:33:00.000Z")
    assert [minute["runs"] for minute in (await api.get("/v1/overview"))["series"][-4:]] == [0, 1, 1, 1]

    await api.delete(S)
    assert await minutes(api, f"{S}/runs") == ["33", "32", "31"]
    explained = await api.get(f"{S}/explain", at="2027-01-05T17:33:00")
    assert (explained["verdict"], explained["run"], explained["before"]) == (
        "succeeded",
        run.json,
        "2027-01-05T08:32:00Z",
    )
    await api.put(S, MINUTELY)
    assert await minutes(api, f"{S}/runs") == []


async def test_a_missed_stretch_is_one_run_and_a_backfill_fills_it(live):
    api, world, _ = live
    await api.put(S, {**MINUTELY, "missed_policy": "skip", "late_after_s": 5})
    await world.go(200)
    [missed] = await api.items(f"{T}/runs", state="skipped", cause="missed")
    stretch = {"from": missed["missed_from"], "to": missed["missed_through"]}
    assert stretch == {"from": "2027-01-05T08:31:00Z", "to": "2027-01-05T08:33:00Z"}
    assert (await api.post(f"{S}/backfills", {**stretch, "dry_run": True}))["would_run"] == 3
    assert "reversed" in (await api.post(f"{S}/backfills", {**stretch, "to": "2027-01-05T08:00:00Z"})).refused(422)

    abandoned = await api.post(f"{S}/backfills", stretch)
    assert (abandoned.status, abandoned["progress"], abandoned["done_through"]) == (201, 0, None)
    assert (await api.delete(f"{S}/backfills/{abandoned['id']}"))["state"] == "cancelled"
    started = await api.post(f"{S}/backfills", stretch, headers={"Idempotency-Key": "b"})
    assert (await api.post(f"{S}/backfills", stretch, headers={"Idempotency-Key": "b"})).json == started.json
    await world.go()
    done = await api.get(f"{S}/backfills/{started['id']}")
    assert (done["state"], done["runs_created"], done["progress"]) == ("done", 3, 1)
    assert [each["state"] for each in await api.items(f"{S}/backfills", limit=1)] == ["done", "cancelled"]
    assert await minutes(api, f"{S}/runs", origin="backfill") == ["33", "32", "31"]


async def test_manual_runs_wait_as_pending_and_can_be_cancelled(api):
    await api.put(S, MINUTELY)
    runs = [await api.post(f"{S}/run") for _ in range(2)]
    runs.append(await api.post(f"{S}/run", {"scheduled_at": "2027-01-01T00:00:00Z"}))
    assert [(run.status, run["sequence"], run["origin"]) for run in runs] == [(201, n, "manual") for n in (2, 3, 2)]
    pending = await api.items(f"{T}/runs", state="pending", limit=1)
    assert [run["id"] for run in pending] == [runs[n]["id"] for n in (1, 0, 2)]
    assert await api.items(f"{T}/runs", state="running") == []
    assert (await api.get(T))["use"] == {"schedules": 1, "in_flight": 0, "pending": 3}
    assert (await api.post(f"{T}/runs/{runs[0]['id']}/cancel"))["cause"] == "requested"
    assert [run["id"] for run in await api.items(f"{S}/runs", state="cancelled")] == [runs[0]["id"]]


async def test_an_idempotency_key_gives_one_run_for_a_day(api, clock):
    await api.put(S, MINUTELY)
    headers = {"Idempotency-Key": "once"}
    replies = await asyncio.gather(*(api.post(f"{S}/run", headers=headers) for _ in range(4)))
    assert {(reply.status, reply["id"]) for reply in replies} == {(201, replies[0]["id"])}
    other = await api.post(f"{S}/run", {"scheduled_at": "2027-01-01T00:00:00Z"}, headers=headers)
    assert "different request" in other.refused(422)
    assert len(await api.items(f"{T}/runs")) == 1
    clock.advance(hours=24)
    assert (await api.post(f"{S}/run", headers=headers))["id"] != replies[0]["id"]


async def test_dead_letters_show_their_attempts_and_can_be_redriven(live):
    api, world, receiver = live
    receiver.status = 503
    await api.put(S, {"recurrence": {"cron": "0 0 * * *"}, "target": "hook", "attempt_budget": 2})
    first, _ = [(await api.post(f"{S}/run"))["id"] for _ in range(2)]
    await world.go()
    assert (await api.get(f"{T}/runs/{first}"))["next_attempt_at"] > "2027-01-05T08:30:00.000Z"
    await world.go(30)
    dead = await api.items(f"{T}/dead-letters", target="hook", limit=1)
    assert [run["cause"] for run in dead] == ["attempts_exhausted"] * 2
    assert [(a["n"], a["transport_result"], a["http_status"]) for a in dead[0]["attempts"]] == [
        (1, "http_error", 503),
        (2, "http_error", 503),
    ]
    assert await api.items(f"{T}/dead-letters", target="other") == []

    receiver.status = 200
    assert (await api.post(f"{T}/runs/{first}/redrive"))["redrives"] == 1
    assert (await api.post(f"{T}/redrive", {"dry_run": True}))["count"] == 1
    assert (await api.post(f"{T}/redrive", {"target": "hook"})).json == {
        "dry_run": False,
        "count": 1,
        "more": False,
        "refused": [],
    }
    await world.go(1)
    assert [run["state"] for run in await api.items(f"{T}/runs")] == ["succeeded"] * 2
    assert await api.items(f"{T}/dead-letters") == []


async def test_a_job_reports_on_its_own_run_only(live):
    api, world, receiver = live
    await api.put(S, {"recurrence": {"cron": "0 0 * * *"}, "target": "hook", "completion": "reported"})
    for _ in range(2):
        await api.post(f"{S}/run")
    await world.go()
    assert len(await api.items(f"{T}/runs", state="running")) == 2
    own, other = (f"{T}/runs/{request.id}" for request in receiver.requests)
    job = api.using(receiver.requests[0].data["report"]["token"])
    (await job.post(f"{other}/heartbeat")).refused(403)
    assert (await job.post(f"{own}/heartbeat"))["cancelled"] is False
    reported = await job.post(f"{own}/outcome", {"state": "failed", "cause": "no disk"})
    assert (reported["cause"], reported["outcome"]["reported_by"]) == ("reported", "run-token")
    [in_view] = await api.sql("SELECT attempts, outcome FROM history_row WHERE outcome IS NOT NULL")
    assert (in_view["attempts"][0].keys(), in_view["outcome"].keys()) == (
        reported["attempts"][0].keys() - {"response"},
        reported["outcome"].keys(),
    )
    assert (await job.post(f"{own}/outcome", {"state": "failed", "cause": "no disk"})).status == 200
    (await job.post(f"{own}/outcome", {"state": "succeeded"})).refused(409)
    await api.post(f"{other}/cancel")
    assert (await api.post(f"{other}/heartbeat"))["cancelled"] is True
    await api.sql("UPDATE attempt SET token_jti = 'another'")
    (await job.post(f"{own}/heartbeat")).refused(401)


async def test_runs_wait_while_their_target_or_all_dispatch_is_held(live):
    api, world, receiver = live
    await api.put(S, {"recurrence": {"cron": "0 0 * * *"}, "target": "hook"})
    for sent, switch in enumerate([f"{T}/targets/hook", "/v1/dispatch"]):
        assert (await api.post(f"{switch}/hold"))["held"] is True
        await api.post(f"{S}/run")
        await world.go()
        assert len(receiver.requests) == sent
        assert (await api.post(f"{switch}/release"))["held"] is False
        await world.go(5)
        assert len(receiver.requests) == sent + 1
