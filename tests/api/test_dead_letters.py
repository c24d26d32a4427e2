"""One definition of a dead letter, redrives that say when they cannot work, and dismissal."""

import pytest
from prometheus_client import REGISTRY

from tests.support.api import T
from tests.support.receiver import HANG
from tests.support.waiting import eventually

NIGHTLY = {"recurrence": {"cron": "0 0 * * *"}, "attempt_budget": 1}


async def failed_run(api, world, name="job", target="hook"):
    await api.put(f"{T}/schedules/{name}", NIGHTLY | {"target": target})
    run_id = (await api.post(f"{T}/schedules/{name}/run"))["id"]
    await world.go()
    return f"{T}/runs/{run_id}"


def cause_of(reply):
    assert reply.status == 409, reply.text
    return reply.json["type"].rpartition(":")[2]


async def test_the_list_the_counts_the_events_and_bulk_redrive_agree(live):
    api, world, receiver = live
    counted = REGISTRY.get_sample_value("duecourse_dead_letters_total")
    unproven = {"kind": "http", "endpoint": receiver.url}
    await api.put(f"{T}/targets/unproven", unproven)
    receiver.script = [503, 400]
    for name, target in (("exhausted", "hook"), ("rejected", "hook"), ("unverified", "unproven")):
        await failed_run(api, world, name, target)
    await api.put(f"{T}/schedules/reported", NIGHTLY | {"completion": "reported"})
    reported = (await api.post(f"{T}/schedules/reported/run"))["id"]
    await api.put(f"{T}/schedules/late", {"recurrence": {"at": "2027-01-05T08:31:00Z"}, "catchup_horizon_s": 100})
    await world.go(600)
    await api.post(f"{T}/runs/{reported}/outcome", {"state": "failed"})

    listed = {run["id"]: run["cause"] for run in await api.items(f"{T}/dead-letters")}
    assert sorted(listed.values()) == ["attempts_exhausted", "missed", "rejected", "target_unverified"]
    assert {run["id"] for run in await api.items(f"{T}/runs") if run["dead_letter"]} == listed.keys()
    assert {data["run_id"] for data in await world.data("delivery.exhausted")} == listed.keys()
    alerts = {data["run_id"]: data["dead_letter"] for data in await world.data("run.failed")}
    assert alerts == dict.fromkeys(listed, True) | {reported: False}
    assert REGISTRY.get_sample_value("duecourse_dead_letters_total") - counted == 4

    answer = await api.post(f"{T}/redrive")
    assert (answer["count"], answer["more"]) == (3, False)
    assert [(each["cause"], each["count"]) for each in answer["refused"]] == [("target_unverified", 1)]
    await api.put(f"{T}/targets/unproven", unproven | {"verified": True})
    assert (await api.post(f"{T}/redrive"))["count"] == 1
    await world.go()
    assert await api.items(f"{T}/dead-letters") == []
    assert {run["id"] for run in await api.items(f"{T}/runs", state="succeeded")} == listed.keys()


async def test_a_redrive_to_an_unverified_target_is_refused_and_changes_nothing(live):
    api, world, receiver = live
    await api.put(f"{T}/targets/unproven", {"kind": "http", "endpoint": receiver.url})
    run = await failed_run(api, world, target="unproven")
    assert cause_of(await api.post(f"{run}/redrive")) == "target_unverified"
    assert cause_of(await api.post(f"{T}/redrive", {"target": "unproven"})) == "target_unverified"
    assert (await api.get(run))["redrives"] == 0
    assert len(await world.data("run.failed")) == 1


async def test_a_run_whose_target_was_deleted_is_refused_until_it_is_made_again(live):
    api, world, receiver = live
    receiver.script = [400]
    run = await failed_run(api, world)
    await api.patch(f"{T}/schedules/job", {"target": None})
    assert (await api.delete(f"{T}/targets/hook")).status == 204
    assert cause_of(await api.post(f"{run}/redrive")) == "target_deleted"
    assert [each["cause"] for each in (await api.post(f"{T}/redrive"))["refused"]] == ["target_deleted"]

    await api.put(f"{T}/targets/hook", {"kind": "http", "endpoint": f"{receiver.url}/new", "verified": True})
    assert (await api.post(f"{run}/redrive"))["state"] == "pending"
    await world.go()
    assert (await api.get(run))["state"] == "succeeded"
    assert [request.path for request in receiver.requests] == ["/", "/new"]


async def test_a_deleted_schedules_dead_letters_are_refused_and_do_not_hide_the_others(live, monkeypatch):
    monkeypatch.setattr("scheduler.operations.dead_letters.MAX_RUNS_PER_REQUEST", 1)
    api, world, receiver = live
    receiver.script = [400, 400]
    gone = await failed_run(api, world, "gone")
    world.move(1)
    await failed_run(api, world)
    await api.delete(f"{T}/schedules/gone")
    assert cause_of(await api.post(f"{gone}/redrive")) == "schedule_deleted"
    answer = await api.post(f"{T}/redrive")
    assert (answer["count"], answer["more"], answer["refused"][0]["cause"]) == (1, False, "schedule_deleted")


async def test_a_run_with_an_attempt_in_flight_is_not_redriven_nor_one_whose_attempt_got_through(live):
    api, world, receiver = live
    receiver.script = [HANG]
    await api.put(f"{T}/schedules/job", NIGHTLY | {"target": "hook"})
    run = f"{T}/runs/" + (await api.post(f"{T}/schedules/job/run"))["id"]
    await world.go(land=False)
    await eventually(lambda: receiver.hanging)
    await api.post(f"{run}/cancel")
    assert cause_of(await api.post(f"{run}/redrive")) == "attempt_in_flight"
    receiver.let_go()
    await world.go()
    assert cause_of(await api.post(f"{run}/redrive")) == "run_delivered"


async def test_a_dismissed_dead_letter_leaves_the_list_is_audited_and_can_still_be_redriven(live):
    api, world, receiver = live
    receiver.status = 400
    run = await failed_run(api, world)
    for _ in range(2):
        dismissed = await api.post(f"{run}/dismiss", {"reason": "billed by hand"})
        assert (dismissed["state"], dismissed["dead_letter"], bool(dismissed["dismissed_at"])) == (
            "failed",
            False,
            True,
        )
    assert await api.items(f"{T}/dead-letters") == []
    assert (await api.post(f"{T}/redrive"))["count"] == 0
    [entry] = [each for each in await api.items(f"{T}/audit") if each["action"] == "run.dismiss"]
    assert entry["detail"] == {"run_id": dismissed["id"], "reason": "billed by hand"}

    await api.post(f"{run}/redrive")
    assert cause_of(await api.post(f"{run}/dismiss")) == "not_a_dead_letter"
    await world.go()
    assert [each["id"] for each in await api.items(f"{T}/dead-letters")] == [dismissed["id"]]


@pytest.mark.parametrize("dry_run", [True, False])
async def test_dead_letters_are_dismissed_in_bulk_by_schedule(live, dry_run):
    api, world, receiver = live
    receiver.status = 400
    for name in ("job", "job", "other"):
        await failed_run(api, world, name)
    assert len(await api.items(f"{T}/dead-letters", schedule="job")) == 2
    answer = await api.post(f"{T}/dismiss", {"schedule": "job", "reason": "obsolete", "dry_run": dry_run})
    assert answer.json == {"dry_run": dry_run, "count": 2, "more": False}
    assert len(await api.items(f"{T}/dead-letters")) == (3 if dry_run else 1)
    entries = [each["detail"] for each in await api.items(f"{T}/audit") if each["action"] == "run.dismiss_many"]
    assert [(each["count"], each["reason"]) for each in entries] == ([] if dry_run else [(2, "obsolete")])


async def test_a_schedule_with_a_full_backlog_does_not_hide_the_others_dead_letters(live, monkeypatch):
    monkeypatch.setattr("scheduler.operations.dead_letters.MAX_RUNS_PER_REQUEST", 1)
    monkeypatch.setattr("scheduler.operations.dead_letters._REDRIVE_UP_TO_WAITING", 1)
    api, world, receiver = live
    receiver.status = 400
    for name in ("busy", "busy", "other"):
        world.move(1)
        await failed_run(api, world, name)
    assert [(await api.post(f"{T}/redrive"))["count"] for _ in range(3)] == [1, 1, 0]
    assert [run["schedule_name"] for run in await api.items(f"{T}/dead-letters")] == ["busy"]
