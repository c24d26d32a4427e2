"""What a new run does about the schedule's runs that are still open."""

from dataclasses import dataclass, replace
from typing import Literal

from scheduler.decisions.run import Run
from schemas.vocabulary import OverlapPolicy

MAX_WAITING = 1000

Admission = Literal["start", "wait_turn", "replace", "overlap", "backlog_full"]


@dataclass(slots=True)
class OpenRuns:
    """One schedule's open runs, counted."""

    total: int = 0
    waiting: int = 0  # not in flight
    blocked: int = 0  # waiting for their turn
    backfilled: int = 0
    catching_up: int = 0  # scheduled runs whose instants were missed
    spared: int = 0  # those that `replace` leaves alone
    oldest: str | None = None

    def copy(self) -> "OpenRuns":
        return replace(self) if self.total else OpenRuns()

    def add(self, run: Run) -> None:
        """Count a run that has just been enqueued."""
        self.total += 1
        self.waiting += 1
        self.blocked += run.phase == "blocked"
        self.catching_up += run.paced and run.origin == "sched" and not run.redrives
        self.spared += is_spared(run)
        self.oldest = self.oldest or run.id


def admit(policy: OverlapPolicy, others: OpenRuns, *, requested: bool, spares_catch_up: bool = False) -> Admission:
    """Return what a new run does about the open ones.

    A `requested` run (manual, backfilled, redriven or caught up) waits its turn where an on-time one would skip or
    replace. A backfill never costs a scheduled run its instant: that run waits for the backfilled one, and goes next.
    With `spares_catch_up` the same is true of a catch-up.
    """
    if not others.total:
        return "start"
    if not requested and others.total > others.backfilled + (others.catching_up if spares_catch_up else 0):
        if policy == "replace":
            return "replace"
        if policy == "skip" or (policy == "buffer_one" and others.blocked):
            return "overlap"
    if others.waiting >= MAX_WAITING:
        return "backlog_full"
    return "start" if policy == "allow" else "wait_turn"


def is_spared(run: Run) -> bool:
    """Whether `replace` leaves the run alone: it is backfilled, or requested and still waits its turn."""
    requested = run.origin == "manual" or run.redrives > 0 or run.paced
    return run.origin == "backfill" or (run.phase == "blocked" and requested)
