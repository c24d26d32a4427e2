"""What a new run does about the schedule's runs that are still open."""

from dataclasses import dataclass
from typing import Literal

from schemas.vocabulary import OverlapPolicy

MAX_WAITING = 1000

Admission = Literal["start", "wait_turn", "replace", "overlap", "backlog_full"]


@dataclass(slots=True)
class OpenRuns:
    """One schedule's open runs, counted."""

    total: int = 0
    waiting: int = 0  # not in flight
    blocked: int = 0  # waiting for their turn
    blocked_by_request: int = 0  # of those: manual, backfilled or redriven
    oldest: str | None = None

    def add(self, run_id: str, *, blocked: bool) -> None:
        self.total += 1
        self.waiting += 1
        self.blocked += blocked
        self.oldest = self.oldest or run_id


def admit(policy: OverlapPolicy, others: OpenRuns, *, requested: bool) -> Admission:
    """A `requested` run (manual, backfilled or redriven) waits its turn where a scheduled one would skip or replace.

    `replace` ends every open run except the requested ones that have not had their turn, and queues behind those.
    """
    if not others.total:
        return "start"
    if not requested:
        if policy == "replace":
            return "replace"
        if policy == "skip" or (policy == "buffer_one" and others.blocked):
            return "overlap"
    if others.waiting >= MAX_WAITING:
        return "backlog_full"
    return "start" if policy == "allow" else "wait_turn"
