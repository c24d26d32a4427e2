import json
import sys
from datetime import timedelta
from textwrap import dedent
from unittest import mock

import psutil
import pytest
from standardwebhooks import Webhook

from scheduler.decisions.delivery.slots import PER_TARGET
from scheduler.operations import dead_letters, runs
from scheduler.settings import ExecCommand
from scheduler.targets.http_sender import HttpSender
from scheduler.targets.sender import SendResult
from schemas.errors import Conflict
from tests.support.contracts import assert_valid_event
from tests.support.receiver import HANG, receiving
from tests.support.waiting import eventually

ONCE = {"at": "2027-01-05T09:01:00Z", "target": "hook"}


async def results(world):
    (run,) = await world.runs()
    return [(attempt["n"], attempt["transport_result"], attempt["http_status"]) for attempt in run["attempts"]]


async def test_a_flaky_endpoint_gets_the_same_id_until_it_succeeds(world, hook):
    hook.script = [500, 429]
    await world.put(payload={"n": 1}, **ONCE)
    for seconds in (60, 10, 20):
        await world.go(seconds)

    (run,) = await world.runs()
    assert [(request.id, request.data["attempt"]) for request in hook.requests] == [(run["id"], n) for n in (1, 2, 3)]
    assert await results(world) == [(1, "http_error", 500), (2, "http_error", 429), (3, "delivered", 200)]
    assert [event["type"] for event in await world.events()][1:] == ["schedule.run.started", "schedule.run.succeeded"]
    last = hook.requests[-1]
    assert_valid_event(last.body)
    assert last.headers["webhook-signature"] == Webhook(hook.secret).sign(last.id, world.now, last.body.decode())


async def test_waits_double_and_honour_retry_after(world, hook):
    hook.script = [500, 500, (503, {"Retry-After": "600"}), 500]
    await world.put(backoff_s=10, **ONCE)
    await world.go(60)
    waits = []
    for _ in range(4):
        (row,) = await world.sql("SELECT ready_at FROM open_run")
        waits.append((row["ready_at"] - world.now).total_seconds())
        await world.go(to=row["ready_at"] - timedelta(milliseconds=1))
        assert len(hook.requests) == len(waits)
        await world.go(to=row["ready_at"])
    assert 10 <= waits[0] <= 12.5 and 20 <= waits[1] <= 25 and waits[2] == 600 and 80 <= waits[3] <= 100


async def test_a_dead_endpoint_gets_its_budget_then_one_failure_and_one_dead_letter_and_a_redrive_delivers(world, hook):
    hook.status = 503
    await world.put(attempt_budget=3, payload="private", **ONCE)
    for _ in range(5):
        await world.go(60)

    (run,) = await world.runs()
    assert len(hook.requests) == 3
    (failed,) = await world.data("run.failed")
    assert (failed["cause"], failed["attempts"], failed["http_status"], failed["target"]) == (
        "attempts_exhausted",
        3,
        503,
        "hook",
    )
    (letter,) = await world.sql("SELECT body FROM outbox WHERE destination = 'dlq'")
    assert json.loads(letter["body"])["data"]["run_id"] == run["id"]
    assert "private" not in letter["body"]

    hook.script, hook.status = [503, 503], 200
    await world.do(dead_letters.redrive, run["key"])
    for _ in range(3):
        await world.go(60)
    assert await world.story() == ["09:01:00 succeeded"]
    assert {request.id for request in hook.requests} == {run["id"]}
    assert len(hook.requests) == 6
    assert len(await world.data("run.started")) == 1
    with pytest.raises(Conflict, match="delivered"):
        await world.do(dead_letters.redrive, run["key"])


async def test_a_second_failure_after_a_redrive_is_a_new_event(world, hook):
    hook.status = 410
    await world.put(**ONCE)
    await world.go(60)
    await world.do(dead_letters.redrive, (await world.runs())[0]["key"])
    await world.settle()
    assert await world.story() == ["09:01:00 failed rejected"]
    assert len({event["id"] for event in await world.events("schedule.run.failed")}) == 2


async def test_dead_letters_are_redriven_in_bulk_by_target_and_time(world, hook):
    hook.status = 400
    await world.add_target(hook.url + "/other", "other")
    await world.put(cron="* * * * *", target="hook")
    await world.put("elsewhere", cron="* * * * *", target="other")
    for _ in range(3):
        await world.go(60)
    since = world.now - timedelta(seconds=90)
    hook.status = 200

    assert await world.redrive_all(dry_run=True) == (6, False, [])
    assert await world.redrive_all(target="hook", since=since) == (2, False, [])
    await world.settle()
    assert await world.story() == ["09:01:00 failed rejected", "09:02:00 succeeded", "09:03:00 succeeded"]
    assert {run["state"] for run in await world.runs("elsewhere")} == {"failed"}


@pytest.mark.parametrize(("budget", "story", "attempts"), [(2, "succeeded", 2), (1, "failed attempts_exhausted", 1)])
async def test_an_attempt_whose_worker_died_counts_and_is_retried_after_its_deadline(
    world, hook, budget, story, attempts
):
    hook.script = [HANG]
    await world.put(attempt_budget=budget, **ONCE)
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging)
    assert await results(world) == [(1, None, None)]

    await world.new_worker()
    await world.go(64)
    assert len(hook.requests) == 1
    await world.go(1)
    assert await world.story() == [f"09:01:00 {story}"]
    assert await results(world) == [(1, "lost", None), (2, "delivered", 200)][:attempts]


async def test_an_unverified_target_gets_nothing(world, receiver):
    await world.add_target(receiver.url, state="pending")
    await world.put(**ONCE)
    await world.go(60)
    assert await world.story() == ["09:01:00 failed target_unverified"]
    assert receiver.requests == []
    assert [event["type"] for event in await world.events()][1:] == [
        "schedule.run.failed",
        "schedule.delivery.exhausted",
    ]


async def test_a_held_targets_runs_wait(world, hook):
    await world.put(**ONCE)
    await world.sql("UPDATE target SET held = true")
    await world.go(60)
    assert "its target hook is held" in (await world.explain("09:01:00")).summary
    await world.sql("UPDATE target SET held = false")
    await world.go(3600)
    assert await world.story() == ["09:01:00 succeeded"]


async def test_a_pause_during_an_attempt_stops_the_retries(world, hook):
    hook.script = [HANG]
    await world.put(**ONCE)
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging)
    await world.pause()
    assert await world.story() == ["09:01:00 running"]
    await world.new_worker()
    await world.go(3600)
    assert await world.story() == ["09:01:00 cancelled paused"]


async def test_a_hanging_target_holds_only_its_share_of_the_slots(world, hook):
    hook.status = HANG
    await world.put_many(PER_TARGET + 50, recurrence={"cron": "* * * * *"}, target="hook")
    await world.go(60, land=False)
    await eventually(lambda: hook.hanging == PER_TARGET)

    async with receiving() as quick:
        await world.add_target(quick.url, "quick")
        await world.put(every="PT1S", target="quick")
        await world.go(1, land=False)
        await eventually(lambda: quick.requests)
    assert len(hook.requests) == PER_TARGET


async def test_a_commands_exit_status_is_its_result(world, tmp_path):
    seen = tmp_path / "stdin"
    script = dedent(f"""
        import json, sys
        data = json.load(sys.stdin)["data"]
        open({str(seen)!r}, "a").write(data["payload"])
        sys.exit(2 - data["attempt"])
    """)
    world.commands["bill"] = ExecCommand(argv=[sys.executable, "-c", script])
    await world.add_target("bill", kind="exec")
    await world.put(payload="x", **ONCE)
    await world.go(60)
    await world.go(60)
    assert await results(world) == [(1, "exit_status", None), (2, "delivered", None)]
    assert seen.read_text() == "xx"


async def test_cancelling_a_run_ends_its_command(world, tmp_path):
    pid_file = tmp_path / "pid"
    world.commands["slow"] = ExecCommand(argv=["/bin/sh", "-c", f"echo $$ > {pid_file}; exec sleep 600"])
    await world.add_target("slow", kind="exec")
    await world.put(**ONCE)
    await world.go(60, land=False)
    pid = int(await eventually(lambda: pid_file.exists() and pid_file.read_text()))

    await world.do(runs.cancel, (await world.runs())[0]["key"])
    await world.settle()
    assert await world.story() == ["09:01:00 cancelled requested"]
    assert await results(world) == [(1, "aborted", None)]
    await eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


async def test_the_breaker_trips_once_after_enough_failures_over_enough_time_and_a_resume_resets_it(world, hook):
    hook.status, hook.script = 400, [400, 400, 200]
    await world.set_status("active", admin_emails=["platform@acme.example"])
    await world.put(cron="* * * * *", target="hook", disable_after_failures=3, disable_after_s=180)
    for _ in range(9):
        await world.go(60)

    assert [data["consecutive_failures"] for data in await world.data("run.failed")] == [1, 2, 1, 2, 3, 4]
    paused, disabled = [e for e in await world.events() if e["type"] in ("schedule.paused", "schedule.disabled_auto")]
    assert (paused["data"]["actor"], paused["data"]["reason"]) == ("system", "breaker")
    assert (
        disabled["data"].items()
        >= {"admin_emails": ["platform@acme.example"], "consecutive_failures": 4, "cause": "rejected"}.items()
    )

    await world.set_tenant(admin_emails=["operator@acme.example"])
    await world.resume()
    for _ in range(4):
        await world.go(60)
    assert [data["consecutive_failures"] for data in await world.data("run.failed")][6:] == [1, 2, 3, 4]
    assert [data["admin_emails"] for data in await world.data("disabled_auto")][1:] == [["operator@acme.example"]]


async def test_null_turns_the_breaker_off(world, hook):
    hook.status = 400
    await world.put(cron="* * * * *", target="hook", disable_after_failures=None, disable_after_s=0)
    for _ in range(11):
        await world.go(60)
    assert len(await world.data("run.failed")) == 11
    assert await world.data("paused") == []


@pytest.mark.parametrize("in_bulk", [False, True])
async def test_a_schedule_that_deleted_itself_can_still_be_redriven_and_the_success_is_announced(world, hook, in_bulk):
    hook.script = [400]
    await world.put(cron="1 9 * * *", target="hook", max_runs=1, delete_when_done=True)
    await world.go(60)
    assert (await world.trigger())["state"] == "deleted"
    key = (await world.runs())[0]["key"]
    await (world.redrive_all() if in_bulk else world.do(dead_letters.redrive, key))
    await world.go(1)
    assert [data["attempts"] for data in await world.data("run.succeeded")] == [2]


async def test_runs_that_met_an_unverified_target_are_redriven_in_bulk(world, receiver):
    await world.add_target(receiver.url, state="failed")
    await world.put(**ONCE)
    await world.go(60)
    await world.sql("UPDATE target SET verification_state = 'verified'")
    assert await world.redrive_all(target="hook") == (1, False, [])
    await world.settle()
    assert await world.story() == ["09:01:00 succeeded"]


async def test_only_a_run_with_a_single_attempt_asks_its_sender_for_at_most_once(world, hook, monkeypatch):
    monkeypatch.setattr(HttpSender, "send", send := mock.AsyncMock(return_value=SendResult("delivered")))
    await world.put("once", cron="1 * * * *", target="hook", attempt_budget=1)
    await world.put("usual", cron="2 * * * *", target="hook")
    await world.go(60)
    await world.go(60)
    assert [call.args[0].at_most_once for call in send.call_args_list] == [True, False]
