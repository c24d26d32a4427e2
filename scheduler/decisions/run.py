"""A run, and every transition that it can make.

`TRANSITIONS` is the state diagram. Each of its entries is a method of `Run`, which raises `IllegalTransition` from any
other stage. No other module assigns a run's state, phase, cause, times or counts.

A run's stage is its phase while it is open, and its state once it has ended:

    new       (pending)  it is being decided, and is never stored like this
    blocked   (pending)  it waits its turn behind another run of its schedule
    ready     (pending)  it may start at `ready_at`
    sending   (running)  an attempt is in flight, and counts as lost at `deadline`
    working   (running)  it was delivered, and its job must report by `deadline`

In any of the last four, a run whose schedule has a `deadline_s` fails at `expires_at`.

One transition has no method: `open_runs.release_turns` moves a run from blocked to ready in SQL, because choosing the
run and releasing it must be one statement.
"""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from scheduler.decisions.owed import FATES, is_dead_letter
from scheduler.decisions.spec import Version
from scheduler.ids import BACKFILLED, SCHEDULED, RunKey, run_id
from scheduler.recurrence import TZDATA_VERSION
from schemas.vocabulary import CancelCause, Cause, Origin, RunState, SkipCause, StoredPhase

Phase = Literal["new", StoredPhase]
Stage = Phase | RunState
UndeliveredCause = Literal["attempts_exhausted", "rejected", "target_unverified", "missed"]


class Transition(NamedTuple):
    sources: tuple[Stage, ...]
    results: tuple[Stage, ...]


_QUEUED: tuple[Stage, ...] = ("blocked", "ready", "sending", "working")

TRANSITIONS = {
    # Deciding an instant.
    "enqueue": Transition(("new",), ("blocked", "ready")),
    "deliver_at_once": Transition(("new",), ("succeeded",)),
    "skip": Transition(("new",), ("skipped",)),
    "undo_decision": Transition(("blocked", "ready", "succeeded", "failed"), ("new",)),
    # Delivering.
    "begin_attempt": Transition(("ready",), ("sending",)),
    "take_back_attempt": Transition(("sending",), ("ready",)),
    "retry": Transition(("sending",), ("ready",)),
    "deliver": Transition(("ready", "sending"), ("succeeded", "working")),
    "fail": Transition(("new", "ready", "sending"), ("failed",)),
    # Hearing from the job. An attempt that seemed to fail may have got through, so a run that waits can hear too.
    "heartbeat": Transition(_QUEUED, ("working",)),
    "report": Transition((*_QUEUED, "failed", "unknown"), ("succeeded", "failed")),
    "time_out": Transition(("working",), ("unknown",)),
    # Under `deadline_s`.
    "expire": Transition(("new", *_QUEUED), ("failed",)),
    "deliver_late": Transition(("failed",), ("succeeded", "failed")),
    # The owner's acts and policies.
    "cancel": Transition(("new", *_QUEUED), ("cancelled",)),
    "redrive": Transition(("failed", "cancelled"), ("new",)),
}


class IllegalTransition(ValueError):
    """The code asked for a transition that `TRANSITIONS` or `owed.FATES` does not list. It is always a bug."""


@dataclass(slots=True)
class Run:
    version: Version
    instant: datetime
    sequence: int
    utc_offset_s: int
    due_at: datetime
    state: RunState = "pending"
    cause: Cause | None = None
    started_at: datetime | None = None
    delivered_at: datetime | None = None
    finished_at: datetime | None = None
    attempt_count: int = 0
    redrives: int = 0
    tzdata_version: str = TZDATA_VERSION
    run_number: int | None = None
    missed_through: datetime | None = None
    blocked_by: str | None = None
    started_by: str | None = None
    moved_from: datetime | None = None  # the recurrence's own instant, if the run was moved from it

    # These are stored only while the run is open.
    paced: bool = False
    phase: Phase = "new"
    ready_at: datetime | None = None
    deadline: datetime | None = None
    attempt_limit: int = 0
    stop_cause: CancelCause | None = None
    expires_at: datetime | None = None

    # Not stored. It is set by a decision that must raise `run.failed` although the run has not failed.
    alerts: bool = False

    @property
    def id(self) -> str:
        return run_id(self.version.trigger_id, self.instant, self.sequence)

    @property
    def key(self) -> RunKey:
        return RunKey(self.version.tenant_id, self.version.trigger_id, self.instant, self.sequence)

    @property
    def origin(self) -> Origin:
        return origin_of(self.sequence)

    @property
    def is_open(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def stage(self) -> Stage:
        return self.phase if self.state in ("pending", "running") else self.state

    @property
    def is_dead_letter(self) -> bool:
        return is_dead_letter(self.state, self.cause, delivered=self.delivered_at is not None)

    def is_past_deadline(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def count_deadline_from(self, start: datetime) -> None:
        """Give the run its schedule's `deadline_s` from that time, unless it is counting already."""
        if self.expires_at is None and (deadline_s := self.version.spec.deadline_s):
            self.expires_at = start + timedelta(seconds=deadline_s)

    def add_jitter(self) -> None:
        """Delay `due_at` by this instant's part of the schedule's `jitter_s`."""
        self.due_at = jittered(self.version.trigger_id, self.instant, self.version.spec.jitter_s)

    def enqueue(self, *, blocked: bool = False, ready_at: datetime | None = None) -> None:
        """Queue the run with a full budget of attempts. Unless it is blocked, it is ready at `due_at` by default."""
        self._check("enqueue")
        self.attempt_limit = self.attempt_count + self.version.spec.attempt_budget
        self.phase, self.ready_at = ("blocked", None) if blocked else ("ready", ready_at or self.due_at)

    def deliver_at_once(self, now: datetime) -> None:
        """Deliver an `event` run in the transaction that decides it, without queueing it."""
        self._check("deliver_at_once")
        self.state = "succeeded"
        self.started_at = self.delivered_at = self.finished_at = now

    def skip(
        self,
        cause: SkipCause,
        now: datetime,
        *,
        missed_through: datetime | None = None,
        blocked_by: str | None = None,
        may_alert: bool = True,
    ) -> None:
        """Record that the instant does not run. With `missed_through`, the record covers the instants up to then.

        `may_alert` is false when nothing was lost: a backfill ran the instant, or calendars exclude all of them.
        """
        self._check("skip")
        self._end("skipped", cause, now)
        self.missed_through, self.blocked_by = missed_through, blocked_by
        self.alerts = cause != "calendar" and may_alert and self.version.spec.deadline_s is not None

    def undo_decision(self) -> None:
        """Take back a decision that has not been stored yet, so that the run can be decided again."""
        self._check("undo_decision")
        self.state, self.phase = "pending", "new"
        self.cause = self.started_at = self.delivered_at = self.finished_at = self.ready_at = None

    def note_start(self, worker_id: str, now: datetime) -> bool:
        """Record when the run first started and on which worker. Return False if it had started before."""
        if self.started_at:
            return False
        self.started_at, self.started_by = now, worker_id
        return True

    def begin_attempt(self, deadline: datetime) -> None:
        """Count an attempt, which is taken as lost if it has no result by `deadline`."""
        self._check("begin_attempt")
        self.attempt_count += 1
        self.state, self.phase, self.ready_at, self.deadline = "running", "sending", None, deadline

    def take_back_attempt(self, now: datetime) -> None:
        """Uncount an attempt for which no request went out, and make the run ready again."""
        self._check("take_back_attempt")
        self.attempt_count -= 1
        self.state, self.phase, self.ready_at, self.deadline = "pending", "ready", now, None

    def retry(self, ready_at: datetime) -> None:
        self._check("retry")
        self.state, self.phase, self.ready_at, self.deadline = "pending", "ready", ready_at, None

    def deliver(self, now: datetime) -> None:
        """Record that the target or the topic has the run. That ends it, unless its job is to report."""
        self._check("deliver")
        if self.version.spec.completion == "reported":
            self._await_report(now)
        else:
            self.delivered_at = now
            self._end("succeeded", None, now)

    def fail(self, cause: UndeliveredCause, now: datetime) -> None:
        """End the run undelivered, as a dead letter."""
        self._check("fail")
        self._end("failed", cause, now)

    def heartbeat(self, now: datetime) -> None:
        """Give the job another `work_timeout_s`. A heartbeat proves delivery, so it also stops the retries."""
        self._check("heartbeat")
        self._await_report(now)

    def report(self, state: Literal["succeeded", "failed"], now: datetime) -> None:
        """End the run as its job says, even if the service had given up on it. A cancelled run stays cancelled."""
        if self.state != "cancelled":
            self._check("report")
            self._end(state, "reported" if state == "failed" else None, now)
        self.delivered_at = self.delivered_at or now

    def time_out(self, now: datetime) -> None:
        """End a run whose job has sent neither a report nor a heartbeat by its deadline."""
        self._check("time_out")
        self._end("unknown", "outcome_unknown", now)

    def expire(self, now: datetime) -> None:
        """Fail a run that has not succeeded by its deadline. It is a dead letter unless its job has it."""
        self._check("expire")
        if self.phase == "working":
            self.delivered_at = self.delivered_at or now
        self._end("failed", "deadline_exceeded", now)

    def deliver_late(self, now: datetime) -> None:
        """Record that an attempt got through after the deadline. That is a success, unless the job is to report."""
        self._check("deliver_late")
        self.delivered_at = now
        if self.version.spec.completion == "delivery":
            self._end("succeeded", None, now)

    def cancel(self, cause: CancelCause, now: datetime) -> None:
        self._check("cancel")
        self._end("cancelled", cause, now)

    def replace(self, now: datetime) -> None:
        """End the run in favour of a newer one. If it has a deadline it alerts, since it can no longer succeed."""
        if self.is_past_deadline(now):
            self.expire(now)
        else:
            self.cancel("replaced", now)
            self.alerts = self.version.spec.deadline_s is not None

    def stop(self, cause: CancelCause, now: datetime) -> None:
        """Cancel the run if it waits. If it is in flight, let it go on but forbid a retry."""
        if self.state == "running":
            self.stop_cause = cause
        else:
            self.cancel(cause, now)

    def redrive(self, *, paced: bool) -> None:
        """Reopen an undelivered run under the same id. The caller then enqueues it."""
        self._check("redrive")
        if self.delivered_at:
            raise IllegalTransition(f"cannot redrive {self.id}: it was delivered")
        self.redrives += 1
        self.state, self.phase, self.paced = "pending", "new", paced
        self.cause = self.finished_at = self.deadline = self.stop_cause = self.expires_at = None

    def _check(self, transition: str) -> None:
        if self.stage not in TRANSITIONS[transition].sources:
            raise IllegalTransition(f"{self.id} is {self.stage}, which does not allow the transition {transition}")

    def _await_report(self, now: datetime) -> None:
        self.state, self.phase, self.ready_at = "running", "working", None
        self.delivered_at = self.delivered_at or now
        self.deadline = now + timedelta(seconds=self.version.spec.work_timeout_s)

    def _end(self, state: RunState, cause: Cause | None, now: datetime) -> None:
        if (state, cause) not in FATES:
            raise IllegalTransition(f"a run cannot end as {state} with the cause {cause}")
        self.state, self.cause, self.finished_at = state, cause, now


def origin_of(sequence: int) -> Origin:
    return "sched" if sequence == SCHEDULED else "backfill" if sequence == BACKFILLED else "manual"


def fraction_of(text: str) -> float:
    """Return a number from 0 up to 1 that depends only on the text."""
    # A CRC is linear, so similar texts give related values until it is multiplied.
    return zlib.crc32(text.encode()) * 2654435761 % 2**32 / 2**32


def jittered(trigger_id: str, instant: datetime, jitter_s: int) -> datetime:
    """Return when a scheduled instant is due: up to `jitter_s` later, and the same on every worker."""
    if not jitter_s:
        return instant
    delay_ms = int(fraction_of(run_id(trigger_id, instant, SCHEDULED)) * jitter_s * 1000)
    return instant + timedelta(milliseconds=delay_ms)
