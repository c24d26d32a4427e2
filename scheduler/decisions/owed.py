"""The rule that no owed run vanishes.

A run that is owed is delivered, or stays where it can be seen and recovered. Only its owner's own act or policy may
drop it. Two tables state the rule, and every other module asks them:

- `FATES` lists every way in which a run may end, and what that means for the work. `Run` refuses any other.
- `pause_effect` says what each kind of pause does to the runs that wait and to the instants that fall in it.
"""

from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from schemas.vocabulary import SYSTEM_ACTOR, Cause, RunState


class Fate(Enum):
    DELIVERED = "the target or the topic has it"
    DEAD_LETTER = "it was not delivered, and is listed until it is redriven or dismissed"
    DROPPED_BY_OWNER = "an act or a policy of its owner dropped it"
    BACKFILLABLE = "a stated limit kept it from starting, and a backfill runs it"


FATES: dict[tuple[RunState, Cause | None], Fate] = {
    ("succeeded", None): Fate.DELIVERED,
    ("failed", "reported"): Fate.DELIVERED,
    ("unknown", "outcome_unknown"): Fate.DELIVERED,
    ("failed", "attempts_exhausted"): Fate.DEAD_LETTER,
    ("failed", "rejected"): Fate.DEAD_LETTER,
    ("failed", "target_unverified"): Fate.DEAD_LETTER,
    ("failed", "missed"): Fate.DEAD_LETTER,  # a one-off beyond its horizon
    ("failed", "deadline_exceeded"): Fate.DEAD_LETTER,  # unless its job already had it
    ("cancelled", "requested"): Fate.DROPPED_BY_OWNER,
    ("cancelled", "paused"): Fate.DROPPED_BY_OWNER,
    ("cancelled", "deleted"): Fate.DROPPED_BY_OWNER,
    ("cancelled", "replaced"): Fate.DROPPED_BY_OWNER,
    ("skipped", "overlap"): Fate.DROPPED_BY_OWNER,
    ("skipped", "calendar"): Fate.DROPPED_BY_OWNER,
    # `missed_policy` or the horizon drops these four. The cause says why the instant was missed.
    ("skipped", "missed"): Fate.DROPPED_BY_OWNER,
    ("skipped", "tenant_suspended"): Fate.DROPPED_BY_OWNER,
    ("skipped", "not_entitled"): Fate.DROPPED_BY_OWNER,
    ("skipped", "quota_exceeded"): Fate.DROPPED_BY_OWNER,
    ("skipped", "backlog_full"): Fate.BACKFILLABLE,  # never under `missed_policy: all`
}

_RECOVERABLE_FOR = timedelta(days=14)  # as long as `schedule-dlq` keeps its record

DEAD_LETTER_CAUSES = tuple(cause for (_, cause), fate in FATES.items() if cause and fate is Fate.DEAD_LETTER)


def is_dead_letter(state: RunState, cause: Cause | None, *, delivered: bool, dismissed: bool = False) -> bool:
    return not delivered and not dismissed and FATES.get((state, cause)) is Fate.DEAD_LETTER


class Recoverable(NamedTuple):
    """Which undelivered runs can still be redriven: those whose instant is in history, and those that ended lately.

    The second covers a run that waited longer than history is kept, as through a long suspension.
    """

    instant_from: datetime
    ended_from: datetime

    @classmethod
    def at(cls, now: datetime, history: timedelta) -> "Recoverable":
        return cls(now - history, now - min(history, _RECOVERABLE_FOR))


class PauseEffect(Enum):
    CANCELS = "waiting runs are cancelled, and the instants in the pause do not run"
    STOPS_NEW_INSTANTS = "open runs go on, and the instants in the pause do not run"
    DEFERS = "open runs are kept, and the instants in the pause count as missed when it ends"


def pause_effect(actor: str, reason: str | None) -> PauseEffect:
    """Return what a pause does to owed work. Only the owner's cancels runs, and the breaker is the owner's policy."""
    if actor != SYSTEM_ACTOR:
        return PauseEffect.CANCELS
    return PauseEffect.STOPS_NEW_INSTANTS if reason == "breaker" else PauseEffect.DEFERS
