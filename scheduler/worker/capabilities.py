"""What this worker has found itself unable to do, and whether it should leave its partitions to the others."""

import time
from collections.abc import Collection, Sequence

_TRY_AGAIN_AFTER_S = 60
_SKIP_TARGET_S = 20


class Capabilities:
    """This worker's abilities, and what it has found missing. An ability is an egress range or a command's name.

    Faults and missing abilities are forgotten after a while. So a repaired worker comes back by itself, and two workers
    that lack different things alternate.
    """

    def __init__(self, abilities: Collection[str] = ()) -> None:
        self.abilities = frozenset(abilities)
        self._fault = ("", 0.0)
        self._lacks: dict[frozenset[str], float] = {}  # any ability of the set would do; until when that is remembered
        self._skipped_targets: dict[str, float] = {}

    @property
    def fault(self) -> str | None:
        cause, until = self._fault
        return cause if time.monotonic() < until else None

    @property
    def impaired(self) -> bool:
        now = time.monotonic()
        self._lacks = {wanted: until for wanted, until in self._lacks.items() if until > now}
        self._skipped_targets = {target: until for target, until in self._skipped_targets.items() if until > now}
        return bool(self.fault or self._lacks)

    def note_fault(self, cause: str) -> None:
        self._fault = (cause, time.monotonic() + _TRY_AGAIN_AFTER_S)

    def note_lack(self, target_id: str, wanted: frozenset[str]) -> None:
        self._lacks[wanted] = time.monotonic() + _TRY_AGAIN_AFTER_S
        self._skipped_targets[target_id] = time.monotonic() + _SKIP_TARGET_S

    def may_try(self, target_id: str) -> bool:
        return target_id not in self._skipped_targets or self._skipped_targets[target_id] <= time.monotonic()

    def gives_way_to(self, others: Sequence[frozenset[str]]) -> bool:
        """Return whether an active worker with one of these sets of abilities would do better.

        A missing ability is remembered for as long as one of them has it, as well as all that this worker has.
        """
        better = False
        for wanted in self._lacks:
            able = [other for other in others if other & wanted]
            better |= bool(able)
            if any(other >= self.abilities for other in able):
                self._lacks[wanted] = time.monotonic() + _TRY_AGAIN_AFTER_S
        return better or bool(self.fault and others)
