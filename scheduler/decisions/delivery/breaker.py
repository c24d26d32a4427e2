"""When a schedule has failed for long enough to be paused."""

from dataclasses import dataclass
from datetime import datetime

from scheduler.decisions.run import Run


@dataclass(slots=True)
class Streak:
    """A schedule's consecutive failed runs: one row of `failure_streak`."""

    trigger_id: str
    failures: int
    first_failed_at: datetime
    last_cause: str
    should_trip: bool


def count_success(streak: Streak) -> None:
    """End the streak, unless it has already tripped the breaker."""
    if not streak.should_trip:
        streak.failures = 0


def count_failure(streak: Streak, run: Run, now: datetime) -> None:
    """Lengthen the streak. It trips the breaker once it has reached both the count and the duration.

    A run that passed its deadline before it could start says nothing about the job, and does not count. Otherwise a
    hold or a suspension would end in a pause, which drops instants.
    """
    if run.cause == "deadline_exceeded" and run.started_at is None:
        return
    if streak.failures == 0:
        streak.first_failed_at = now
    streak.failures += 1
    streak.last_cause = run.cause or ""
    spec = run.version.spec
    if spec.disable_after_failures is not None and spec.disable_after_s is not None:
        lasted_s = (now - streak.first_failed_at).total_seconds()
        streak.should_trip |= streak.failures >= spec.disable_after_failures and lasted_s >= spec.disable_after_s
