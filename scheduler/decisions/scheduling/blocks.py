"""When a tenant was blocked, and for what cause.

By the platform's times, a block covers the instants after it began, up to and including the moment at which it ended.
The service learns of both a little later, and holds work back in between.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, get_args

from schemas.vocabulary import BlockedReason

_BY_PRECEDENCE: tuple[BlockedReason, ...] = get_args(BlockedReason)


class Block(NamedTuple):
    cause: BlockedReason
    began_at: datetime
    ended_at: datetime  # `NEVER` while it is in force, like `held_until`
    held_from: datetime
    held_until: datetime


class Period(NamedTuple):
    """A time in which a tenant was blocked, with the one cause that counts in it."""

    cause: BlockedReason
    after: datetime
    through: datetime


class Blocks:
    """The blocks of one tenant."""

    __slots__ = ("_latest_first", "_periods")

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._latest_first = sorted(blocks, key=lambda block: block.held_until, reverse=True)
        self._periods = list(_periods(self._latest_first))

    def first_from(self, moment: datetime) -> Period | None:
        """Return the period that covers the moment, or else the next one."""
        index = bisect_left(self._periods, moment, key=lambda period: period.through)
        return self._periods[index] if index < len(self._periods) else None

    def covering(self, moment: datetime) -> Period | None:
        period = self.first_from(moment)
        return period if period and period.after < moment else None

    def last_blocked(self, now: datetime) -> datetime | None:
        """Return the last moment up to now at which the tenant was blocked."""
        return min(self._periods[-1].through, now) if self._periods else None

    def that_held(self, after: datetime, before: datetime) -> Block | None:
        """Return the last block that held work back between the two times."""
        return next((each for each in self._latest_first if after < each.held_until and each.held_from < before), None)

    def earlier_by(self, now: datetime, length: timedelta, *, begun_from: datetime) -> datetime:
        """Return the moment that lies `length` before now, leaving out some of the time in which work was held back.

        Only the blocks that began at or after `begun_from` are left out.
        """
        moment = now
        for block in self._latest_first:
            if moment - block.held_until > length:
                break
            if block.began_at >= begun_from:
                length -= max(moment - block.held_until, timedelta())
                moment = min(moment, block.held_from)
        return moment - length


def _periods(blocks: Iterable[Block]) -> Iterator[Period]:
    """Yield the blocked periods in order. Where blocks overlap, the cause is the one that takes precedence."""
    edges = []
    for cause, began_at, ended_at, *_ in blocks:
        if began_at < ended_at:
            edges += [(began_at, cause, 1), (ended_at, cause, -1)]
    in_force: Counter[BlockedReason] = Counter()
    last: Period | None = None
    for (start, changed, step), (end, _, _) in pairwise(sorted(edges)):
        in_force[changed] += step
        if start == end or not (causes := [cause for cause in _BY_PRECEDENCE if in_force[cause]]):
            continue
        if last and (last.cause, last.through) == (causes[0], start):
            start = last.after
        elif last:
            yield last
        last = Period(causes[0], start, end)
    if last:
        yield last


NO_BLOCKS = Blocks()
