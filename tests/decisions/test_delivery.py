"""What follows from an attempt, when the breaker trips, and which runs can be redriven."""

from datetime import timedelta

import pytest

from scheduler.decisions.delivery.breaker import Streak, count_failure, count_success
from scheduler.decisions.delivery.redrive import check_redrivable, obstacle_to
from scheduler.decisions.delivery.retries import MAX_BACKOFF_S, MAX_RETRY_AFTER_S, after_attempt
from scheduler.decisions.owed import Recoverable
from schemas.errors import Conflict
from tests.decisions.sample_runs import NOW, after, run_in, version_with

DAY_S = 86_400


@pytest.mark.parametrize(
    ("result", "options", "stage", "cause"),
    [
        ("delivered", {}, "succeeded", None),
        ("delivered", {"completion": "reported"}, "working", None),
        ("rejected", {}, "failed", "rejected"),
        ("refused_address", {}, "failed", "rejected"),
        ("http_error", {}, "ready", None),
        ("http_error", {"attempt_budget": 1}, "failed", "attempts_exhausted"),
        ("lost", {"attempt_budget": 1}, "failed", "attempts_exhausted"),
    ],
)
def test_an_attempts_result_decides_what_becomes_of_its_run(result, options, stage, cause):
    after_attempt(run := run_in("sending", **options), result, None, NOW)
    assert (run.stage, run.cause) == (stage, cause)


@pytest.mark.parametrize(("result", "stage"), [("http_error", "cancelled"), ("delivered", "succeeded")])
def test_a_stopped_run_is_not_retried_but_its_delivery_counts(result, stage):
    run = run_in("sending")
    run.stop("paused", NOW)
    after_attempt(run, result, None, NOW)
    assert run.stage == stage


@pytest.mark.parametrize("result", ["lost", "aborted"])
def test_an_attempt_that_the_service_lost_is_retried_at_once(result):
    after_attempt(run := run_in("sending"), result, None, NOW)
    assert run.ready_at == NOW


def test_the_backoff_doubles_up_to_its_limit_and_starts_again_after_a_redrive():
    run = run_in("ready", backoff_s=5, attempt_budget=13)
    for _ in range(2):
        for made in range(12):
            run.begin_attempt(NOW)
            after_attempt(run, "http_error", None, NOW)
            assert after(min(5 * 2**made, MAX_BACKOFF_S)) <= run.ready_at <= after(min(6.25 * 2**made, MAX_BACKOFF_S))
        run.begin_attempt(NOW)
        after_attempt(run, "http_error", None, NOW)
        run.redrive(paced=False)
        run.enqueue()


@pytest.mark.parametrize(("asked_s", "wait_s"), [(120, 120), (10**9, MAX_RETRY_AFTER_S)])
def test_retry_after_lengthens_the_wait_up_to_a_day(asked_s, wait_s):
    after_attempt(run := run_in("sending"), "http_error", asked_s, NOW)
    assert run.ready_at == after(wait_s)


def streak_of(*failed_at_s, failures=3):
    streak = Streak("schedule", 0, after(-DAY_S), "", False)
    for second in failed_at_s:
        count_failure(streak, run_in("failed", disable_after_failures=failures, disable_after_s=60), after(second))
    return streak


def test_the_breaker_trips_only_when_failures_reach_both_the_count_and_the_duration():
    assert streak_of(0, 1, 60).should_trip
    assert not streak_of(0, 1, 59).should_trip
    assert not streak_of(0, 600).should_trip
    assert not streak_of(0, 1, 60, failures=None).should_trip


def test_a_success_ends_a_streak_unless_it_has_tripped():
    short, tripped = streak_of(0, 1), streak_of(0, 1, 60)
    count_success(short)
    count_success(tripped)
    assert (short.failures, tripped.failures, tripped.last_cause) == (0, 3, "rejected")


def refusal(run, days_later=0, **facts):
    facts = {"attempt_delivered": False, "attempt_in_flight": False, "backfilled": False} | facts
    try:
        check_redrivable(run, Recoverable.at(after(days_later * DAY_S), timedelta(days=30)), **facts)
    except Conflict as conflict:
        return conflict.cause
    return None


@pytest.mark.parametrize(
    ("stage", "facts", "cause"),
    [
        ("failed", {}, None),
        ("cancelled", {}, None),
        ("ready", {}, "run_open"),
        ("skipped", {}, "run_skipped"),
        ("succeeded", {}, "run_delivered"),
        ("unknown", {}, "run_delivered"),
        ("cancelled", {"attempt_delivered": True}, "run_delivered"),
        ("cancelled", {"attempt_in_flight": True}, "attempt_in_flight"),
        ("cancelled", {"backfilled": True}, "run_backfilled"),
        ("failed", {"days_later": 31}, "run_expired"),
    ],
)
def test_only_a_run_that_ended_undelivered_can_be_redriven(stage, facts, cause):
    assert refusal(run_in(stage), **facts) == cause


def test_a_run_that_waited_beyond_history_can_be_redriven_for_two_weeks_after_it_ended():
    run = run_in("ready")
    run.fail("target_unverified", after(40 * DAY_S))
    assert (refusal(run, days_later=54), refusal(run, days_later=55)) == (None, "run_expired")


@pytest.mark.parametrize(
    ("deleted", "kind", "verification", "cause"),
    [
        (False, "http", "verified", None),
        (True, "http", "verified", "schedule_deleted"),
        (False, None, None, "target_deleted"),
        (False, "exec", "verified", "target_deleted"),
        (False, "http", "failed", "target_unverified"),
    ],
)
def test_a_redrive_needs_the_schedule_and_a_verified_target_of_the_same_kind(deleted, kind, verification, cause):
    obstacle = obstacle_to(version_with(), schedule_deleted=deleted, target_kind=kind, verification_state=verification)
    assert (obstacle and obstacle.cause) == cause


def test_a_redrive_of_an_event_needs_no_target():
    version = version_with(action="event", target_id=None)
    assert obstacle_to(version, schedule_deleted=False, target_kind=None, verification_state=None) is None
