"""What this worker has found itself unable to do, and whether it should leave its partitions to the others."""

import time
from collections.abc import Collection, Sequence

_TRY_AGAIN_AFTER_S = 60
_TARGET_REST_S = 20


class Capabilities:
    """An ability is a range of `DUECOURSE_EGRESS_ALLOW` or the name of a command.

    Faults and lacks are forgotten after a while. A mended worker so comes back by itself, and two workers that lack
    different things take turns.
    """

    def __init__(self, abilities: Collection[str] = ()) -> None:
        self.abilities = frozenset(abilities)
        self._fault = ("", 0.0)
        self._lacks: dict[frozenset[str], float] = {}  # any ability of the set would do; until when that is remembered
        self._resting_targets: dict[str, float] = {}

    @property
    def fault(self) -> str | None:
        cause, until = self._fault
        return cause if time.monotonic() < until else None

    @property
    def troubled(self) -> bool:
        now = time.monotonic()
        self._lacks = {wanted: until for wanted, until in self._lacks.items() if until > now}
        self._resting_targets = {target: until for target, until in self._resting_targets.items() if until > now}
        return bool(self.fault or self._lacks)

    def note_fault(self, cause: str) -> None:
        self._fault = (cause, time.monotonic() + _TRY_AGAIN_AFTER_S)

    def note_lack(self, target_id: str, wanted: frozenset[str]) -> None:
        self._lacks[wanted] = time.monotonic() + _TRY_AGAIN_AFTER_S
        self._resting_targets[target_id] = time.monotonic() + _TARGET_REST_S

    def may_try(self, target_id: str) -> bool:
        return target_id not in self._resting_targets or self._resting_targets[target_id] <= time.monotonic()

    def gives_way_to(self, others: Sequence[frozenset[str]]) -> bool:
        """Whether an active worker with one of these sets of abilities would do better.

        A lack is remembered for as long as one of them has it and all that this worker has.
        """
        better = False
        for wanted in self._lacks:
            able = [other for other in others if other & wanted]
            better |= bool(able)
            if any(other >= self.abilities for other in able):
                self._lacks[wanted] = time.monotonic() + _TRY_AGAIN_AFTER_S
        return better or bool(self.fault and others)
