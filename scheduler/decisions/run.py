"""A run, when it is decided and while it is open."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from scheduler.decisions.owed import FATES
from scheduler.decisions.spec import Version
from scheduler.ids import BACKFILLED, SCHEDULED, RunKey, run_id
from scheduler.recurrence import TZDATA_VERSION
from schemas.vocabulary import CancelCause, Cause, Origin, RunState

Phase = Literal["blocked", "ready", "sending", "working"]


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

    # Set when it is decided.
    tzdata_version: str = TZDATA_VERSION
    run_number: int | None = None
    missed_through: datetime | None = None
    blocked_by: str | None = None

    # Its row of `open_run`.
    row: str = ""
    paced: bool = False
    phase: Phase = "ready"
    ready_at: datetime | None = None
    deadline: datetime | None = None
    started_by: str | None = None
    attempt_limit: int = 0
    stop_cause: CancelCause | None = None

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
    def waits(self) -> bool:
        return self.phase in ("blocked", "ready")

    def wait_until(self, moment: datetime) -> None:
        self.state, self.phase, self.ready_at, self.deadline = "pending", "ready", moment, None

    def wait_turn(self) -> None:
        self.state, self.phase, self.ready_at, self.deadline = "pending", "blocked", None, None

    def work_until(self, now: datetime) -> None:
        """The job has the run, and has this long to be heard from."""
        self.state, self.phase, self.ready_at = "running", "working", None
        self.delivered_at = self.delivered_at or now
        self.deadline = now + timedelta(seconds=self.version.spec.work_timeout_s)

    def end(self, state: RunState, cause: Cause | None, now: datetime) -> None:
        if (state, cause) not in FATES:
            raise ValueError(f"a run cannot end as {state} with the cause {cause}")
        self.state, self.cause, self.finished_at = state, cause, now


def origin_of(sequence: int) -> Origin:
    return "sched" if sequence == SCHEDULED else "backfill" if sequence == BACKFILLED else "manual"


def fraction_of(text: str) -> float:
    """A repeatable number from 0 up to 1."""
    # A CRC is linear, so similar texts give related values until it is multiplied.
    return zlib.crc32(text.encode()) * 2654435761 % 2**32 / 2**32


def jittered(trigger_id: str, instant: datetime, jitter_s: int) -> datetime:
    if not jitter_s:
        return instant
    delay_ms = int(fraction_of(run_id(trigger_id, instant, SCHEDULED)) * jitter_s * 1000)
    return instant + timedelta(milliseconds=delay_ms)
