"""Reading, decrypting and computing for instants that are about to be due, so that the tick has less to do."""

from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from scheduler.decisions.scheduling.scanner import IndexKey
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.decisions.spec import ScheduleSpec
from scheduler.storage import due_index
from scheduler.storage.due_index import Scan
from scheduler.worker.context import WorkerContext
from scheduler.worker.scheduling.batch import BATCH
from scheduler.worker.scheduling.evaluators import InlineEvaluator, Postponed
from scheduler.worker.scheduling.tick import Tick
from scheduler.worker.version_cache import CAPACITY_BYTES
from schemas.errors import DuecourseError
from schemas.loop import Loop

AHEAD = timedelta(seconds=20)


class Prefetcher(Loop):
    name = "lookahead"
    idle_ratio = 0.5

    def __init__(self, context: WorkerContext, tick: Tick) -> None:
        super().__init__()
        self._context = context
        self._tick = tick
        self._read_to: dict[int, IndexKey] = {}
        self._loaded: deque[tuple[datetime, int]] = deque()  # by when each batch is due, and its bytes in the cache

    async def run_once(self) -> float:
        context = self._context
        now = self._tick.last_seen  # near enough, and it spares an idle worker a query
        partitions = self._tick.due_by(now + AHEAD)
        if any(key.instant > now + AHEAD for key in self._read_to.values()):  # the clock has stepped back
            self._read_to.clear()
            self._loaded.clear()
        while self._loaded and self._loaded[0][0] < now:
            self._loaded.popleft()
        if not partitions or sum(size for _, size in self._loaded) > 0.9 * CAPACITY_BYTES:
            return 1
        async with context.resources.database.connection() as conn:
            start, limit = IndexKey(now + ONE_MICROSECOND), -(-BATCH // len(partitions))
            scans = [Scan(n, max(start, self._read_to.get(n, start)), now + AHEAD, limit + 1) for n in partitions]
            seen = await due_index.peek(conn, scans, context.shares.throttled)
            rows = [row for found in seen for row in found]
            versions, _ = await context.versions.get_some(conn, [version_id for _, version_id in rows])
        evaluator = InlineEvaluator(context.shares)
        for key, version_id in rows:
            version = versions.get(version_id)
            if version and not version.spec.remembers(key.instant) and evaluator.has_room(version.tenant_id):
                with suppress(DuecourseError, Postponed):  # the tick or the throttled tick deals with it
                    await evaluator.run(version.tenant_id, partial(_compute, version.spec, key.instant))
        if rows:
            size = sum(map(context.versions.weight_of, versions.values()))
            self._loaded.append((max(key.instant for key, _ in rows), size))
        self._read_to |= {scan.partition_id: found[-1][0] for scan, found in zip(scans, seen, strict=True) if found}
        return 0 if any(len(found) > limit for found in seen) else 1


def _compute(spec: ScheduleSpec, instant: datetime) -> None:
    """Compute what the tick will need, so that the spec has it cached."""
    spec.offset_s(spec.next_after(instant) or instant)
