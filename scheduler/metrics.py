"""The metrics of the API, the worker and the reader of commands. None has a tenant or a schedule as a label."""

import collections
from collections.abc import Iterable
from datetime import datetime
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from schemas.vocabulary import (
    CancelCause,
    Cause,
    FailureCause,
    Origin,
    RunState,
    SkipCause,
    TargetKind,
    TransportResult,
)

BUILD = Gauge("duecourse_build_info", "The release and its zone rules.", ["version", "tzdata_version"])
RUNS = Counter("duecourse_runs_total", "Runs that ended.", ["origin", "state", "cause"])
ATTEMPTS = Counter("duecourse_attempts_total", "Attempts that ended.", ["kind", "result"])
DEAD_LETTERS = Counter("duecourse_dead_letters_total", "Runs sent to the dead-letter topic.")
DISPATCH_DELAY = Histogram(
    "duecourse_dispatch_delay_seconds",
    "From when an on-time run was due to its first dispatch.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
EARLY_TRANSACTIONS = Counter(
    "duecourse_early_transactions_total", "Transactions that decided a burst before its instant.", ["outcome"]
)
DISPATCH_HELD = Gauge("duecourse_dispatch_held", "1 while this worker sees all dispatch held by the operator.")
OLDEST_DUE_AGE = Gauge("duecourse_oldest_due_age_seconds", "How overdue this worker's oldest due row is.")
TIMER_HOLD = Gauge("duecourse_timer_hold_seconds", "How long timers may have waited for unread commands; 0 if none do.")
OUTBOX_ROWS = Gauge("duecourse_outbox_rows", "The events in the outbox, at this worker's last count.")
OUTBOX_BYTES = Gauge("duecourse_outbox_bytes", "Their size.")
OUTBOX_FULL_TENANTS = Gauge("duecourse_outbox_full_tenants", "This worker's tenants whose share of the outbox is full.")
THROTTLED_TENANTS = Gauge("duecourse_throttled_tenants", "Tenants that this worker decides apart, for their cost.")
THROTTLED_CPU = Counter("duecourse_throttled_cpu_seconds_total", "CPU spent on those tenants' rules and calendars.")
THROTTLED_AGE = Gauge("duecourse_throttled_due_age_seconds", "How far behind the most delayed of them is.")
CALENDARS_RUNNING_OUT = Gauge("duecourse_calendars_running_out", "Calendars in use whose dates end within 30 days.")
OWNED_PARTITIONS = Gauge("duecourse_owned_partitions", "Partitions that this worker leases.")
UNOWNED_PARTITIONS = Gauge("duecourse_unowned_partitions", "Partitions that no worker leases.")
SET_ASIDE = Counter("duecourse_undecidable_schedules_total", "Schedules paused because they could not be decided.")
CLOCK_STEP = Gauge("duecourse_clock_step_seconds", "How far the database's clock has stepped; 0 while it is trusted.")
ATTEMPTS_DEFERRED = Counter(
    "duecourse_attempts_deferred_total", "Attempts left to another worker, as this one lacks a range or a command."
)
SUCCESSES_WITHHELD = Counter(
    "duecourse_successes_withheld_total", "Success events dropped after a hand-over, lest they precede their start."
)
COMMANDS_APPLIED = Counter("duecourse_commands_applied_total", "Commands that took effect, or had nothing to change.")
COMMANDS_REPEATED = Counter("duecourse_commands_repeated_total", "Commands that were ignored for their repeated id.")
COMMANDS_REJECTED = Counter("duecourse_commands_rejected_total", "Commands that were refused or could not be read.")
COMMANDS_EXPIRED = Counter("duecourse_commands_expired_total", "Records that Kafka dropped before they were applied.")
COMMANDS_LAG = Gauge("duecourse_commands_lag", "Records in this reader's partitions that are not applied yet.")

_CAUSES_OF_STATE = {
    "succeeded": ("",),
    "skipped": get_args(SkipCause),
    "failed": get_args(FailureCause),
    "cancelled": get_args(CancelCause),
    "unknown": ("outcome_unknown",),
}


def start_counters() -> None:
    """Prometheus sees no increase in a series that first appears at 1, so an alert would miss the first failure."""
    for origin in get_args(Origin):
        for state, causes in _CAUSES_OF_STATE.items():
            for cause in causes:
                RUNS.labels(origin, state, cause)
    for kind in get_args(TargetKind):
        for result in get_args(TransportResult):
            ATTEMPTS.labels(kind, result)


EndedRun = tuple[str, RunState, Cause | None, bool]  # origin, state, cause, and whether it is a dead letter


def count_runs(ended: Iterable[EndedRun]) -> None:
    for (origin, state, cause, dead_letter), count in collections.Counter(ended).items():
        RUNS.labels(origin, state, cause or "").inc(count)
        if dead_letter:
            DEAD_LETTERS.inc(count)


def observe_delays(due_times: Iterable[datetime], now: datetime) -> None:
    for due_at in due_times:
        DISPATCH_DELAY.observe((now - due_at).total_seconds())
