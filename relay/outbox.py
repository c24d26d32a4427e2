"""One pass of the outbox relay: lock shards, read their oldest rows, publish, await every report, delete, commit.

**Order.** If a tenant's event A committed before B was written, A has the lower id in the same shard, and every
snapshot that shows B shows A too, unless A is deleted. A row is deleted only after Kafka acknowledged it. A pass
reads a shard's oldest rows in one snapshot and hands them in order to a producer that leaves no gaps. So whoever
writes a copy of B has either just written A or seen that A was acknowledged: A's first copy comes first.

That argument does not mention the shard locks. They keep relays from repeating each other's work, and because they
are on shards and not on rows, nobody skips a locked row to send a later one. A relay that froze, lost its locks and
wakes with a batch in hand therefore does no harm: it sends later copies in order, and its delete fails.

`relay.marks` explains where each scan starts.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from relay.gapless import GaplessProducer, Refused
from relay.marks import Horizon, Marks
from relay.metrics import EVENTS_RELAYED, OUTBOX_OLDEST_AGE, RELAY_FAILURES
from relay.rota import Rota
from relay.storage import Head, OutboxStorage
from schemas.errors import Unavailable
from schemas.events import Path
from schemas.placement import OUTBOX_SHARDS

EVERY_DESTINATION = frozenset({Path.OUTBOX.value, Path.OUTBOX_TO_DLQ.value})

_SETTLE_EVERY_S = 0.1
# A row restored by hand under its old id lies below the mark, so one shard after another is scanned from its head.
_RESCAN_EVERY_S = 2.0


class OutboxRelay:
    """It lasts as long as its connections to Postgres."""

    def __init__(self, storage: OutboxStorage, producer: GaplessProducer, rota: Rota) -> None:
        self._storage = storage
        self._producer = producer
        self._rota = rota
        self._horizon = Horizon()
        self._marks: defaultdict[frozenset[str], Marks] = defaultdict(Marks)
        self._settled_at = self._rescanned_at = time.monotonic()
        self._rescans = 0

    def run_once(self, destinations: frozenset[str]) -> int:
        """Relays one batch for those destinations, and says how many shards it served. Other rows stay."""
        waiting = {head.shard for head in self._heads(destinations)}
        candidates, most = self._rota.choose(waiting, time.monotonic())
        shards = self._storage.lock(candidates, most) if candidates else []
        if shards:
            self._relay(shards, destinations)
        elif candidates:
            self._storage.release()
        self._tend_marks(destinations)
        return len(shards)

    def survey(self) -> None:
        """Keeps the age of the oldest row current while nothing can be relayed."""
        self._heads(EVERY_DESTINATION)

    def _heads(self, destinations: frozenset[str]) -> list[Head]:
        marks = self._marks[destinations]
        heads = self._storage.heads(marks.by_shard, destinations)
        marks.advance(self._horizon.settled, {head.shard: head.id for head in heads})
        if destinations == EVERY_DESTINATION:
            OUTBOX_OLDEST_AGE.set(max((head.age_s for head in heads), default=0))
        return heads

    def _relay(self, shards: Sequence[int], destinations: frozenset[str]) -> None:
        rows = self._storage.oldest(shards, self._marks[destinations].by_shard, destinations, *self._rota.share(shards))
        try:
            self._producer.publish(rows)
        except Refused as refusal:
            self._storage.release()
            self._rota.refused(shards, str(refusal), time.monotonic())
            RELAY_FAILURES.inc()
            return
        except Unavailable:
            self._storage.release()
            self._rota.timed_out(shards)
            raise
        for destination, count in Counter(row[3] for row in rows).items():
            EVENTS_RELAYED.labels(destination.decode()).inc(count)
        self._storage.delete(rows)
        self._rota.delivered(shards)

    def _tend_marks(self, destinations: frozenset[str]) -> None:
        now = time.monotonic()
        if now - self._settled_at >= _SETTLE_EVERY_S:
            self._settled_at = now
            last_id = self._storage.last_id()
            if last_id != self._horizon.settled:
                self._horizon.observe(last_id, self._storage.writers())
        if now - self._rescanned_at >= _RESCAN_EVERY_S:
            self._rescanned_at = now
            self._rescans += 1
            self._marks[destinations].forget(self._rescans % OUTBOX_SHARDS)
            if destinations != EVERY_DESTINATION:
                self.survey()
