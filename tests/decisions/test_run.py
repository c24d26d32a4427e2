"""A run's transitions."""

import ast
from copy import copy
from dataclasses import fields
from pathlib import Path

import pytest

import scheduler
from scheduler.decisions.run import TRANSITIONS, IllegalTransition, Run
from tests.decisions.sample_runs import NOW, STAGES, after, run_in

# Every way to call each transition.
CALLS = {
    "enqueue": [Run.enqueue, lambda run: run.enqueue(blocked=True)],
    "deliver_at_once": [lambda run: run.deliver_at_once(NOW)],
    "skip": [lambda run: run.skip("calendar", NOW)],
    "undo_decision": [Run.undo_decision],
    "begin_attempt": [lambda run: run.begin_attempt(after(35))],
    "take_back_attempt": [lambda run: run.take_back_attempt(NOW)],
    "retry": [lambda run: run.retry(after(5))],
    "deliver": [lambda run: run.deliver(NOW)],
    "fail": [lambda run: run.fail("rejected", NOW)],
    "heartbeat": [lambda run: run.heartbeat(NOW)],
    "report": [lambda run: run.report("succeeded", NOW), lambda run: run.report("failed", NOW)],
    "time_out": [lambda run: run.time_out(NOW)],
    "expire": [lambda run: run.expire(NOW)],
    "deliver_late": [lambda run: run.deliver_late(NOW)],
    "cancel": [lambda run: run.cancel("requested", NOW)],
    "redrive": [lambda run: run.redrive(paced=False)],
}


@pytest.mark.parametrize("name", TRANSITIONS)
def test_a_transition_leads_from_each_of_its_sources_to_exactly_its_results(name):
    for stage in TRANSITIONS[name].sources:
        reached = set()
        for call in CALLS[name]:
            for completion in ("delivery", "reported"):
                call(run := run_in(stage, completion=completion))
                reached.add(run.stage)
        assert reached == set(TRANSITIONS[name].results)


@pytest.mark.parametrize("name", TRANSITIONS)
def test_a_transition_from_any_other_stage_is_refused_and_changes_nothing(name):
    for stage in set(STAGES) - set(TRANSITIONS[name].sources) - ({"cancelled"} if name == "report" else set()):
        before = copy(run := run_in(stage))
        with pytest.raises(IllegalTransition, match=f"is {stage}, .* {name}"):
            CALLS[name][0](run)
        assert run == before


def test_a_run_cannot_end_with_a_cause_that_has_no_fate():
    with pytest.raises(IllegalTransition, match="cannot end as cancelled with the cause overlap"):
        run_in("ready").cancel("overlap", NOW)


def test_a_late_report_corrects_a_dead_letter_but_leaves_a_cancelled_run_cancelled():
    failed, cancelled = run_in("failed"), run_in("cancelled")
    failed.report("succeeded", after(9))
    cancelled.report("succeeded", after(9))
    assert (failed.state, failed.cause, failed.delivered_at) == ("succeeded", None, after(9))
    assert (cancelled.state, cancelled.finished_at, cancelled.delivered_at) == ("cancelled", NOW, after(9))


def test_a_run_that_its_job_reported_as_failed_cannot_be_redriven():
    run = run_in("working")
    run.report("failed", NOW)
    with pytest.raises(IllegalTransition, match="it was delivered"):
        run.redrive(paced=False)


def test_a_redrive_keeps_the_attempts_and_the_start_and_gives_a_fresh_budget():
    run = run_in("failed", attempt_budget=3)
    run.redrive(paced=True)
    run.enqueue(ready_at=after(60))
    assert (run.redrives, run.attempt_count, run.attempt_limit, run.paced) == (1, 1, 4, True)
    assert (run.cause, run.finished_at, run.deadline, run.ready_at) == (None, None, None, after(60))
    assert not run.note_start("another", after(60))
    assert (run.started_at, run.started_by) == (NOW, "worker")


def test_an_attempt_that_is_taken_back_does_not_count():
    run = run_in("sending")
    run.take_back_attempt(after(1))
    assert (run.attempt_count, run.ready_at, run.deadline) == (0, after(1), None)


def test_an_undone_decision_leaves_nothing_behind():
    run = run_in("new")
    run.deliver_at_once(NOW)
    run.undo_decision()
    assert run == run_in("new")


@pytest.mark.parametrize(
    ("stage", "becomes", "stop_cause"),
    [
        ("blocked", "cancelled", None),
        ("ready", "cancelled", None),
        ("sending", "sending", "paused"),
        ("working", "working", "paused"),
    ],
)
def test_stopping_cancels_a_run_that_waits_and_lets_one_in_flight_go_on(stage, becomes, stop_cause):
    run = run_in(stage)
    run.stop("paused", NOW)
    assert (run.stage, run.stop_cause) == (becomes, stop_cause)


def test_no_other_module_assigns_a_runs_state_phase_cause_times_or_counts():
    set_by_the_planner = {"paced", "run_number", "tzdata_version"}
    guarded = {field.name for field in fields(Run)} - set_by_the_planner
    root = Path(scheduler.__file__).parent
    assignments = []
    for path in {*root.rglob("*.py")} - {root / "decisions" / "run.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr in guarded
            # A backfill, a bulk job and other classes have a state and times of their own.
            if assigned and ast.unparse(node.value) not in ("self", "backfill", "job"):
                assignments.append(f"{path.relative_to(root)}:{node.lineno}")
    assert assignments == []
