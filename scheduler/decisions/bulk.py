"""A job that acts on many schedules: its order among its tenant's jobs, and which schedules it leaves alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from schemas.vocabulary import SYSTEM_ACTOR, BulkAction, BulkState, ScheduleState

MAX_REFUSALS_KEPT = 100

# The jobs of one queue run in order. Runs and backfills can take hours, so they hold up no other queue.
QUEUES: tuple[tuple[BulkAction, ...], ...] = (("pause", "resume", "delete"), ("run",), ("backfill",))


@dataclass(slots=True, kw_only=True)
class Tally:
    changed: int = 0
    unchanged: int = 0
    refused: int = 0
    causes: dict[str, int] = field(default_factory=dict)
    refusals: list[dict[str, str]] = field(default_factory=list)
    runs_cancelled: int = 0

    def leave(self, cause: str, count: int = 1) -> None:
        self.unchanged += count
        self.causes[cause] = self.causes.get(cause, 0) + count

    def refuse(self, name: str, cause: str, detail: str) -> None:
        self.refused += 1
        self.causes[cause] = self.causes.get(cause, 0) + 1
        if len(self.refusals) < MAX_REFUSALS_KEPT:
            self.refusals.append({"name": name, "cause": cause, "detail": detail})


@dataclass(slots=True, kw_only=True)
class BulkJob(Tally):
    job_id: str
    number: int = 0  # given when it is stored
    tenant_id: str
    action: BulkAction
    state: BulkState = "running"
    selection: dict[str, Any]
    unknown_names: list[str]
    reason: str | None
    until: datetime | None
    catch_up: bool
    from_instant: datetime | None
    to_instant: datetime | None
    allow_repeats: bool
    matched: int
    created_at: datetime
    created_by: str
    created_by_name: str | None = None  # looked up when it is read
    finished_at: datetime | None = None

    @property
    def handled(self) -> int:
        return self.changed + self.unchanged + self.refused


class QueuedJob(NamedTuple):
    job_id: str
    action: BulkAction
    reason: str | None


class Standing(NamedTuple):
    """What of a schedule decides whether a job acts on it."""

    state: ScheduleState
    pause_actor: str | None = None
    pause_reason: str | None = None
    paused_later: bool = False  # its pause was asked for after the job was
    pause_job_id: str | None = None
    pause_is_earlier: bool = False  # a bulk pause found it in place


def queue_of(action: BulkAction) -> tuple[BulkAction, ...]:
    return next(queue for queue in QUEUES if action in queue)


def next_jobs(running: Sequence[QueuedJob]) -> list[QueuedJob]:
    """Return the jobs that may take a step, most urgent first. `running` is one tenant's, oldest first."""
    changing, *others = (next((job for job in running if job.action in queue), None) for queue in QUEUES)
    return [changing] if changing else [job for job in running if job in others]


def jobs_ahead(job_id: str, running: Sequence[QueuedJob]) -> list[QueuedJob]:
    """Return the earlier jobs that must reach a schedule before this job does."""
    place = [job.job_id for job in running].index(job_id)
    return [job for job in running[:place] if job.action in QUEUES[0] or job.action == running[place].action]


def lifts_earlier_pauses(selection: dict[str, Any]) -> bool:
    """Return whether a resume names the schedules or their pause, and so means even what a bulk pause left alone."""
    return any(selection.get(field) for field in ("names", "pause_reason", "pause_job"))


def why_left_alone(action: BulkAction, selection: dict[str, Any], schedule: Standing) -> str | None:
    """Return the cause for which a job does not act on a schedule that it selected, or None if it acts."""
    if schedule.state == "deleted":
        return "deleted"
    paused, named_reason = schedule.state == "paused", selection.get("pause_reason")
    if action == "pause":
        if paused:
            return "already_paused"
    elif action == "resume" and not paused:
        return "not_paused"
    now_has = {"state": schedule.state, "pause_reason": schedule.pause_reason, "pause_job": schedule.pause_job_id}
    if any(selection.get(field) not in (None, value) for field, value in now_has.items()):
        return "no_longer_matches"
    by_system = schedule.pause_actor == SYSTEM_ACTOR
    if action == "resume" and by_system:
        return None if named_reason == "breaker" and not schedule.paused_later else "paused_by_system"
    if action == "resume" and schedule.pause_is_earlier and not lifts_earlier_pauses(selection):
        return "earlier_pause"
    # In their proper order, that pause would have undone the resume, or cancelled the runs.
    return "paused_later" if schedule.paused_later and action != "delete" and not by_system else None
