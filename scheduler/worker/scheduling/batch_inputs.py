"""Reading the timelines and calendars of a batch, so that no tenant's can take much of its time or memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.timeline import Timeline
from scheduler.recurrence import Calendar
from scheduler.storage import parsed_calendars, timeline_sizes, triggers
from scheduler.storage.database import Connection
from scheduler.storage.parsed_calendars import CalendarRevision
from scheduler.worker.scheduling.evaluators import Evaluator, Postponed
from scheduler.worker.version_cache import VersionCache

_LARGE_VERSIONS_PER_TENANT = 16
_LARGE_VERSIONS_PER_BATCH = 64


async def read_timelines(
    conn: Connection, due_rows: Sequence[DueRow], cache: VersionCache, evaluator: Evaluator
) -> tuple[dict[str, Timeline], set[str]]:
    """Return the timelines by trigger id, and the ids of the schedules that are left for a later batch."""
    # A row that nothing has changed under needs only its one version.
    plain = [due_row for due_row in due_rows if not due_row.amended and not due_row.deferred_after]
    versions, unread = await cache.get_some(conn, [due_row.version_id for due_row in plain])
    timelines = {row.trigger_id: Timeline([versions[row.version_id]]) for row in plain if row.version_id in versions}
    changed = [due_row for due_row in due_rows if due_row.amended or due_row.deferred_after]
    histories, postponed = await read_histories(conn, changed, evaluator)
    return timelines | histories, postponed | {row.trigger_id for row in plain if row.version_id in unread}


async def read_histories(
    conn: Connection, due_rows: Sequence[DueRow], evaluator: Evaluator
) -> tuple[dict[str, Timeline], set[str]]:
    """Return what `read_timelines` does, reading every version and pause that each row has yet to pass."""
    if not due_rows:
        return {}, set()
    since = {due_row.trigger_id: due_row.timeline_since for due_row in due_rows}
    extents = await timeline_sizes.extents(conn, since)
    large = Counter[str]()
    postponed = set()
    for due_row in (each for each in due_rows if each.trigger_id in extents):
        extent, tenant_id = extents[due_row.trigger_id], due_row.tenant_id
        try:
            if extent.long:
                evaluator.begin_long_read(due_row)
            elif large[tenant_id] >= _LARGE_VERSIONS_PER_TENANT or large.total() >= _LARGE_VERSIONS_PER_BATCH:
                raise Postponed
            large[tenant_id] += extent.large_versions
        except Postponed:
            postponed.add(due_row.trigger_id)
    timelines = await triggers.timelines(conn, since.keys() - postponed, since)
    evaluator.timelines_read()
    return timelines, postponed


class BatchCalendars:
    """The calendars of a batch. Each is read and parsed only when a row that names it is decided."""

    def __init__(self, listed: Iterable[CalendarRevision]) -> None:
        self._unread = {(entry.tenant_id, entry.name): entry for entry in listed}
        self._read: dict[str, dict[str, Calendar]] = {}

    @classmethod
    async def named_by(cls, conn: Connection, timelines: Iterable[Timeline]) -> "BatchCalendars":
        return cls(await parsed_calendars.listed(conn, {key for timeline in timelines for key in _keys(timeline)}))

    def of(self, tenant_id: str) -> Mapping[str, Calendar]:
        """Return the tenant's calendars by name. `read` adds to them."""
        return self._read.setdefault(tenant_id, {})

    async def read(self, timeline: Timeline, evaluator: Evaluator) -> None:
        for key in _keys(timeline) if self._unread else ():
            if entry := self._unread.get(key):
                if calendar := entry.cached() or await evaluator.parse(entry):
                    self._read.setdefault(entry.tenant_id, {})[entry.name] = calendar
                del self._unread[key]


def _keys(timeline: Timeline) -> list[tuple[str, str]]:
    return [(version.tenant_id, name) for version in timeline.versions for name in version.spec.calendars]
