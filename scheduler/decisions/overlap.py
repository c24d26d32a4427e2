"""What a new run does about the schedule's runs that are still open."""

from dataclasses import dataclass
from typing import Literal

from scheduler.decisions.runs import Run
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
    spared: int = 0  # those that `replace` leaves alone
    oldest: str | None = None

    def add(self, run_id: str, *, blocked: bool) -> None:
        self.total += 1
        self.waiting += 1
        self.blocked += blocked
        self.oldest = self.oldest or run_id


def admit(policy: OverlapPolicy, others: OpenRuns, *, requested: bool) -> Admission:
    """A `requested` run (manual, backfilled or redriven) waits its turn where a scheduled one would skip or replace.

    A backfill never costs a scheduled run its instant: that run waits for the backfilled one, and goes next.
    `replace` spares backfilled runs and the requested ones that have not had their turn, and queues behind them.
    """
    if not others.total:
        return "start"
    if not requested and others.total > others.backfilled:
        if policy == "replace":
            return "replace"
        if policy == "skip" or (policy == "buffer_one" and others.blocked):
            return "overlap"
    if others.waiting >= MAX_WAITING:
        return "backlog_full"
    return "start" if policy == "allow" else "wait_turn"


def is_spared(run: Run) -> bool:
    return run.origin == "backfill" or (run.phase == "blocked" and (run.origin == "manual" or run.redrives > 0))
