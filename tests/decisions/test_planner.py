"""The tick's decision for one schedule."""

from dataclasses import asdict
from datetime import timedelta

import pytest

from scheduler.decisions.scheduling import due_row
from scheduler.decisions.scheduling.blocks import Block, Blocks
from scheduler.decisions.scheduling.missed import last_dropped_instant
from scheduler.decisions.scheduling.occurrences import next_occurrence
from scheduler.decisions.scheduling.overlap import MAX_WAITING, OpenRuns, admit
from scheduler.decisions.scheduling.planner import CATCH_UP_WAITING, plan_tick
from scheduler.decisions.scheduling.tick_context import TickContext
from scheduler.decisions.scheduling.timeline import NEVER, Pause, Timeline
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.recurrence import parse_calendar
from tests.decisions.schedules import at, closed, timeline, version

ONE_OFF = {"at": "2027-03-01T09:00:00Z"}


def plan(schedule, now, row=None, others=None, blocked=None, limit=20, **context):
    """Plan a tick. Every plan of these tests is also checked for leaving its arguments as they were."""
    row, others = row or due_row.first_due_row(schedule.versions[0]), others or OpenRuns()
    before = asdict(row), asdict(others)
    if blocked:
        context["blocks"] = Blocks([Block(blocked, *[at("08:00"), NEVER] * 2)])
    context = TickContext(at(now), TenantPolicy("acme", blocked_reason=blocked), **context)
    planned = plan_tick(row, schedule, others, context, limit)
    assert (asdict(row), asdict(others)) == before
    return planned


def outcomes(planned):
    """Return each run as in "09:00-10:00 missed": its instants, and its cause or else its state."""
    return [
        f"{run.instant:%H:%M}{f'-{run.missed_through:%H:%M}' if run.missed_through else ''} {run.cause or run.state}"
        for run in planned.runs
    ]


def test_an_on_time_event_is_delivered_at_once_and_the_row_moves_on():
    planned = plan(timeline(), "09:00")
    assert outcomes(planned) == ["09:00 succeeded"]
    row = planned.due_row
    assert (row.next_instant, row.last_instant, row.runs_counted) == (at("10:00"), at("09:00"), 1)


def test_a_run_is_enqueued_while_delivery_is_held():
    assert outcomes(plan(timeline(), "09:00", may_deliver=False)) == ["09:00 pending"]


@pytest.mark.parametrize(("now", "may_catch_up"), [("08:59", True), ("09:30", False)])
def test_a_row_that_is_not_due_or_may_not_catch_up_is_returned_as_it_is(now, may_catch_up):
    row = due_row.first_due_row(version())
    planned = plan(timeline(), now, row, may_catch_up=may_catch_up)
    assert planned.due_row is row and not planned.runs


@pytest.mark.parametrize(
    ("policy", "now", "expected"),
    [
        ("skip", "11:30", ["09:00-11:00 missed"]),
        ("latest", "11:30", ["09:00-10:00 missed", "11:00 succeeded"]),
        ("latest", "11:00", ["09:00-10:00 missed", "11:00 succeeded"]),
        ("all", "11:30", ["09:00 succeeded", "10:00 succeeded", "11:00 succeeded"]),
    ],
)
def test_missed_instants_follow_the_policy(policy, now, expected):
    assert outcomes(plan(timeline(missed_policy=policy), now)) == expected


@pytest.mark.parametrize(
    ("policy", "horizon_s", "expected"),
    [("all", 3600, "10:00"), ("all", 86_400, None), ("latest", 600, "11:00"), ("latest", 3600, "10:00")],
)
def test_instants_beyond_the_horizon_are_lost(policy, horizon_s, expected):
    schedule = timeline(catchup_horizon_s=horizon_s)
    first = next_occurrence(schedule.spans, at("08:30"))
    last = last_dropped_instant(
        first, schedule, policy, missed_before=at("11:29"), now=at("11:30"), calendars={}, runs_counted=0
    )
    assert last == (expected and at(expected))


def test_an_excluded_instant_is_recorded_and_does_not_count_toward_max_runs():
    planned = plan(timeline(calendars=("closed",), max_runs=1), "09:00", calendars=closed(at("09:00"), at("09:30")))
    assert outcomes(planned) == ["09:00 calendar"]
    assert (planned.due_row.next_instant, planned.due_row.runs_counted) == (at("10:00"), 0)


def test_latest_is_found_behind_thousands_of_excluded_periods():
    # From 11:00 on, each instant has an excluded period of its own.
    starts = [at("11:00") + timedelta(minutes=5 * number) for number in range(5000)]
    ranges = [{"from": start.isoformat(), "to": (start + timedelta(minutes=1)).isoformat()} for start in starts]
    calendars = {f"c{n}": parse_calendar({"ranges": ranges[n::5]}) for n in range(5)}
    schedule, now = timeline("*/5 * * * *", calendars=tuple(calendars)), starts[-1] + timedelta(minutes=2)
    first = next_occurrence(schedule.spans, at("08:30"))
    last = last_dropped_instant(
        first, schedule, "latest", missed_before=now, now=now, calendars=calendars, runs_counted=0
    )
    assert last == at("10:50")


def test_latest_runs_the_last_missed_instant_that_no_calendar_excludes():
    planned = plan(timeline(calendars=("closed",)), "11:30", calendars=closed(at("11:00"), at("12:00")))
    assert outcomes(planned) == ["09:00-09:00 missed", "10:00 succeeded", "11:00 calendar"]


def test_a_plan_stops_at_its_limit_and_at_max_runs():
    assert plan(timeline(missed_policy="all"), "15:30", limit=2).due_row.next_instant == at("11:00")
    planned = plan(timeline(missed_policy="all", max_runs=3), "15:30")
    assert [run.run_number for run in planned.runs] == [1, 2, 3] and planned.due_row.finished


@pytest.mark.parametrize(
    ("policy", "outcome", "replaces"),
    [("allow", "pending", False), ("skip", "overlap", False), ("replace", "succeeded", True)],
)
def test_an_open_run_bears_on_the_next_as_the_overlap_policy_says(policy, outcome, replaces):
    planned = plan(timeline(overlap_policy=policy), "09:00", others=OpenRuns(total=1, oldest="earlier"))
    assert (outcomes(planned), planned.replaces_open_runs) == ([f"09:00 {outcome}"], replaces)


@pytest.mark.parametrize(
    ("policy", "others", "requested", "expected"),
    [
        ("skip", OpenRuns(), False, "start"),
        ("skip", OpenRuns(total=1), False, "overlap"),
        ("skip", OpenRuns(total=1), True, "wait_turn"),
        ("skip", OpenRuns(total=1, backfilled=1), False, "wait_turn"),
        ("replace", OpenRuns(total=1), False, "replace"),
        ("buffer_one", OpenRuns(total=1), False, "wait_turn"),
        ("buffer_one", OpenRuns(total=2, waiting=1, blocked=1), False, "overlap"),
        ("allow", OpenRuns(total=MAX_WAITING, waiting=MAX_WAITING), False, "backlog_full"),
    ],
)
def test_admission_follows_the_overlap_policy(policy, others, requested, expected):
    assert admit(policy, others, requested=requested) == expected


def test_a_blocked_tenants_instants_are_deferred_and_count_as_missed_when_the_block_ends():
    deferred = plan(timeline(), "09:00", blocked="not_entitled")
    assert not deferred.runs and deferred.due_row.deferred_for == "not_entitled"
    ended = Blocks([Block("not_entitled", *[at("08:00"), at("09:00:20")] * 2)])
    resumed = plan(timeline(), "09:00:30", due_row.wake(deferred.due_row, at("09:00:30")), blocks=ended)
    assert outcomes(resumed) == ["09:00 succeeded"] and resumed.runs[0].paced
    assert resumed.due_row.deferred_after is None


def test_under_skip_a_blocked_instant_is_recorded_with_the_reason():
    assert outcomes(plan(timeline(missed_policy="skip"), "09:00", blocked="not_entitled")) == ["09:00 not_entitled"]


def test_a_late_one_off_runs_and_beyond_its_horizon_becomes_a_dead_letter():
    planned = plan(timeline(ONE_OFF, delete_when_done=True), "12:00")
    assert outcomes(planned) == ["09:00 succeeded"] and planned.due_row.to_delete
    (run,) = plan(timeline(ONE_OFF, catchup_horizon_s=600), "12:00").runs
    assert (run.state, run.cause) == ("failed", "missed")


def test_a_paused_one_off_gets_a_cancelled_run():
    paused = Timeline([version(ONE_OFF)], [Pause(at("08:45"), None, "ann", None)])
    assert outcomes(plan(paused, "09:00")) == ["09:00 paused"]


def test_new_instants_run_on_time_ahead_of_a_long_catch_up_and_are_not_decided_twice():
    schedule, full = timeline(missed_policy="all"), OpenRuns(total=CATCH_UP_WAITING, waiting=CATCH_UP_WAITING)
    waiting = plan(schedule, "10:30", others=full)
    assert not waiting.runs and waiting.due_row.catch_up_through == at("10:29")
    ahead = plan(schedule, "11:00", waiting.due_row, full)
    assert outcomes(ahead) == ["11:00 pending"] and ahead.due_row.next_instant == at("09:00")
    done = plan(schedule, "11:10", ahead.due_row)
    assert outcomes(done) == ["09:00 succeeded", "10:00 succeeded"]
    row = done.due_row
    assert (row.next_instant, row.runs_counted, row.catch_up_through) == (at("12:00"), 3, None)


@pytest.mark.parametrize(
    "move",
    [
        lambda row: due_row.advance(row, timeline(), at("12:00")),
        lambda row: due_row.after_change(row, timeline("15 * * * *"), at("08:45")),
        lambda row: due_row.after_stop(row, version(), at("08:45"), deleted=True),
        lambda row: due_row.defer(row, "paused"),
        lambda row: due_row.wake(row, at("08:45")),
        lambda row: due_row.catch_up_from_deferral(row, timeline(), at("12:00")),
        lambda row: due_row.rewind(row, at("08:00"), at("08:00")),
    ],
)
def test_a_move_returns_a_new_row_and_leaves_the_old_one(move):
    row = due_row.first_due_row(version())
    assert move(row) != row
    assert row == due_row.first_due_row(version())
