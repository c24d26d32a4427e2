"""One pass of the outbox relay: lock shards, read their oldest rows, publish, await every report, delete, commit.

**Order.** If a tenant's event A committed before B was written, A has the lower id in the same shard, and every
snapshot that shows B shows A too, unless A is deleted. A row is deleted only after Kafka acknowledged it. A pass
reads a shard's oldest rows in one snapshot and hands them in order to a producer that leaves no gaps. So whoever
writes a copy of B has either just written A or seen that A was acknowledged: A's first copy comes first.

That argument does not mention the shard locks. They keep relays from repeating each other's work, and because they
are on shards and not on rows, nobody skips a locked row to send a later one. A relay that froze, lost its locks and
wakes with a batch in hand therefore does no harm: it sends later copies in order, and its delete fails.

Nor does it need a pass to read all of a shard, only the oldest rows of each tenant that it reads at all. So a tenant
whose record is refused, or whose backlog fills its shard's batches, is separated and served round-robin.
`relay.low_water_marks` explains that, and where each scan starts.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from relay.batch_rotation import BatchRotation, Share
from relay.gapless import GaplessProducer, Refused
from relay.low_water_marks import LowWaterMarks, SettledIds, Slice
from relay.metrics import EVENTS_RELAYED, OUTBOX_OLDEST_AGE, REFUSED_TENANTS, RELAY_FAILURES
from relay.storage import Head, OutboxStorage, Row
from schemas.errors import Unavailable
from schemas.events import Path
from schemas.placement import OUTBOX_SHARDS

log = logging.getLogger(__name__)

EVERY_DESTINATION = frozenset({Path.OUTBOX.value, Path.OUTBOX_TO_DLQ.value})

_SETTLE_EVERY_S = 0.1
# A row restored by hand under its old id lies below the mark, so one shard after another is scanned from its head.
_RESCAN_EVERY_S = 2.0
_BEHIND_AFTER_S = 0.5
# Each separated tenant adds an index scan to every pass. Those with a backlog leave room for those that are refused.
_MAX_SEPARATED = 512
_MAX_SEPARATED_FOR_BACKLOG = 64


class OutboxRelay:
    """Relays batches over one pair of connections to Postgres. After a reconnection a new one starts with new marks."""

    def __init__(self, storage: OutboxStorage, producer: GaplessProducer, rotation: BatchRotation) -> None:
        self.storage = storage
        self._producer = producer
        self._rotation = rotation
        self._settled_ids = SettledIds()
        self._marks: defaultdict[frozenset[str], LowWaterMarks] = defaultdict(LowWaterMarks)
        self._settled_at = self._rescanned_at = time.monotonic()
        self._rescans = 0
        self._dominant: set[tuple[int, str]] = set()  # in the last batch of each shard that was behind

    def run_once(self, destinations: frozenset[str]) -> int:
        """Relay one batch for those destinations, and return how many shards it served. Other rows stay."""
        heads = self._heads(destinations)
        candidates, most = self._rotation.choose(heads.keys(), time.monotonic())
        wanted = list(dict.fromkeys(each.shard for each in candidates))
        shards = self.storage.lock(wanted, most) if wanted else []
        if shards:
            slices = [each for each in candidates if each.shard in shards][:most]
            self._relay({each: heads[each] for each in slices}, destinations)
        elif wanted:
            self.storage.release()
        REFUSED_TENANTS.set(len(self._rotation.refusals))
        self._update_marks(destinations)
        return len(shards)

    def survey(self) -> None:
        """Update the metric of the oldest row's age, for when nothing can be relayed."""
        self._heads(EVERY_DESTINATION)

    def _heads(self, destinations: frozenset[str]) -> dict[Slice, Head]:
        marks = self._marks[destinations]
        heads = self.storage.heads(marks, destinations)
        marks.advance(self._settled_ids.settled, {each: head.id for each, head in heads.items()})
        if destinations == EVERY_DESTINATION:
            OUTBOX_OLDEST_AGE.set(max((head.age_s for head in heads.values()), default=0))
        return heads

    def _relay(self, heads: Mapping[Slice, Head], destinations: frozenset[str]) -> None:
        slices, marks = list(heads), self._marks[destinations]
        share = self._rotation.share(slices)
        rows = self.storage.oldest(slices, marks, destinations, *share)
        if not rows:  # another relay took them after the scan
            self.storage.release()
            return
        try:
            self._producer.publish(rows)
        except Refused as refusal:
            self.storage.release()
            self._refused(slices, rows, marks, str(refusal))
            return
        except Unavailable:
            self.storage.release()
            self._rotation.timed_out(slices)
            raise
        for destination, count in Counter(row[3] for row in rows).items():
            EVENTS_RELAYED.labels(destination.decode()).inc(count)
        self.storage.delete(rows)
        self._rotation.delivered(slices)
        if behind := {each.shard for each in slices if not each.tenant_id and heads[each].age_s > _BEHIND_AFTER_S}:
            self._separate_backlogs(behind, rows, marks, share)

    def _separate_backlogs(self, shards: set[int], rows: Sequence[Row], marks: LowWaterMarks, share: Share) -> None:
        """Separate each tenant that has dominated two batches of its shard in a row."""
        dominant = _dominant_tenants([row for row in rows if row[1] in shards], share)
        for shard, tenant_id in dominant & self._dominant:
            marks.separate(shard, tenant_id, _MAX_SEPARATED_FOR_BACKLOG)
        self._dominant = dominant | {(shard, tenant_id) for shard, tenant_id in self._dominant if shard not in shards}

    def _refused(self, slices: Sequence[Slice], rows: Sequence[Row], marks: LowWaterMarks, cause: str) -> None:
        """Separate the tenant of the largest row, since size is the usual cause and Kafka does not name the record."""
        RELAY_FAILURES.inc()
        outbox_id, shard, tenant, _destination, body = max(rows, key=lambda row: len(row[4]))
        owner = marks.separate(shard, tenant.decode(), _MAX_SEPARATED)
        if len(rows) > 1:
            self._rotation.batch_refused(slices, owner, time.monotonic())
            return
        if self._rotation.refusals.get(owner) != cause:
            record = {"tenant_id": tenant.decode(), "outbox_id": outbox_id, "bytes": len(body), "error": cause}
            log.warning("Kafka refuses an event, and its tenant's later events wait behind it", extra=record)
        self._rotation.row_refused(owner, cause, time.monotonic())

    def _update_marks(self, destinations: frozenset[str]) -> None:
        now = time.monotonic()
        if now - self._settled_at >= _SETTLE_EVERY_S:
            self._settled_at = now
            last_id = self.storage.last_id()
            if last_id != self._settled_ids.settled:
                self._settled_ids.observe(last_id, self.storage.writers())
        if now - self._rescanned_at >= _RESCAN_EVERY_S:
            self._rescanned_at = now
            self._rescans += 1
            self._marks[destinations].forget(self._rescans % OUTBOX_SHARDS)
            if destinations != EVERY_DESTINATION:
                self.survey()


def _dominant_tenants(rows: Sequence[Row], share: Share) -> set[tuple[int, str]]:
    """Return the shard and id of each tenant that took a quarter or more of a slice's share, in rows or in bytes."""
    sizes: defaultdict[tuple[int, bytes], list[int]] = defaultdict(list)
    for _id, shard, tenant, _destination, body in rows:
        sizes[shard, tenant].append(len(body))
    return {
        (shard, tenant.decode())
        for (shard, tenant), own in sizes.items()
        if 4 * len(own) >= share.rows or 4 * sum(own) >= share.size
    }
