"""When a tenant was blocked, and for what cause.

A block covers the instants after it began, up to and including the moment at which it ended.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, get_args

from scheduler.decisions.scheduling.timeline import NEVER
from schemas.vocabulary import BlockedReason

_BY_PRECEDENCE: tuple[BlockedReason, ...] = get_args(BlockedReason)


class Block(NamedTuple):
    cause: BlockedReason
    began_at: datetime
    ended_at: datetime = NEVER


class Blocks:
    """A tenant's blocks, oldest first, cut so that none overlaps another."""

    __slots__ = ("_parts",)

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._parts = list(_without_overlaps(blocks))

    def first_from(self, moment: datetime) -> Block | None:
        """Return the block that covers the moment, or else the next one."""
        index = bisect_left(self._parts, moment, key=lambda block: block.ended_at)
        return self._parts[index] if index < len(self._parts) else None

    def covering(self, moment: datetime) -> Block | None:
        block = self.first_from(moment)
        return block if block and block.began_at < moment else None

    def last_blocked(self, now: datetime) -> datetime | None:
        """Return the last moment up to now at which the tenant was blocked."""
        return min(self._parts[-1].ended_at, now) if self._parts else None

    def earlier_by(self, now: datetime, length: timedelta) -> datetime:
        """Return the moment that lies that much unblocked time before now."""
        moment = now
        for _, began_at, ended_at in reversed(self._parts):
            if moment - ended_at > length:
                break
            length -= max(moment - ended_at, timedelta())
            moment = min(moment, began_at)
        return moment - length


def _without_overlaps(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocked periods in order. Where blocks overlap, the cause is the one that takes precedence."""
    edges = []
    for cause, began_at, ended_at in blocks:
        if began_at < ended_at:
            edges += [(began_at, cause, 1), (ended_at, cause, -1)]
    in_force: Counter[BlockedReason] = Counter()
    last: Block | None = None
    for (start, changed, step), (end, _, _) in pairwise(sorted(edges)):
        in_force[changed] += step
        if start == end or not (causes := [cause for cause in _BY_PRECEDENCE if in_force[cause]]):
            continue
        if last and (last.cause, last.ended_at) == (causes[0], start):
            start = last.began_at
        elif last:
            yield last
        last = Block(causes[0], start, end)
    if last:
        yield last


NO_BLOCKS = Blocks()
