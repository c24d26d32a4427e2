"""Reading the timelines and calendars of a batch, so that no tenant's can take much of its time or memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.timeline import NEVER, Timeline
from scheduler.recurrence import Calendar
from scheduler.storage import parsed_calendars, placements, timeline_sizes, triggers
from scheduler.storage.database import Connection
from scheduler.storage.parsed_calendars import CalendarRevision
from scheduler.worker.scheduling.evaluators import Evaluator, Postponed
from scheduler.worker.version_cache import VersionCache

_LARGE_VERSIONS_PER_TENANT = 16
_LARGE_VERSIONS_PER_BATCH = 64
_MANY_REVISIONS = 8

_Key = tuple[str, str]  # a tenant and the name of a calendar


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
    timelines, too_long = await _with_placements(conn, plain, timelines, evaluator)
    return timelines | histories, postponed | too_long | {row.trigger_id for row in plain if row.version_id in unread}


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
    timelines = await triggers.timelines(conn, since.keys() - postponed, since, with_placements=False)
    evaluator.timelines_read()
    timelines, too_long = await _with_placements(conn, due_rows, timelines, evaluator)
    return timelines, postponed | too_long


async def _with_placements(
    conn: Connection, due_rows: Sequence[DueRow], timelines: dict[str, Timeline], evaluator: Evaluator
) -> tuple[dict[str, Timeline], set[str]]:
    """Return the timelines with their placements, and the ids of those left out because they have too many."""
    placed = [version for timeline in timelines.values() for version in timeline.versions if version.placed]
    if not placed:
        return timelines, set()
    found, postponed = dict(timelines), set()
    since = {due_row.trigger_id: due_row.timeline_since for due_row in due_rows}
    first_few = await placements.read(conn, placed, since, _MANY_REVISIONS)
    placed_ids = {version.trigger_id for version in placed}
    for due_row in (each for each in due_rows if each.trigger_id in placed_ids):
        timeline = found.pop(due_row.trigger_id)
        own = {v.version_id: first_few[v.version_id] for v in timeline.versions if v.version_id in first_few}
        if any(len(each) == _MANY_REVISIONS for each in own.values()):
            try:
                evaluator.pacer_for(due_row)
            except Postponed:
                postponed.add(due_row.trigger_id)
                continue
            own = await placements.read(conn, timeline.versions, since)
        if timeline.current.version_id in own or not timeline.current.placed:
            found[due_row.trigger_id] = Timeline(timeline.versions, timeline.pauses, timeline.deleted_at, own)
    return found, postponed


class BatchCalendars:
    """The calendars of a batch. Each is read and parsed only when a row that names it is decided."""

    def __init__(
        self,
        conn: Connection,
        since: Mapping[_Key, datetime],
        revisions: dict[_Key, list[CalendarRevision]],
        pinned: Iterable[CalendarRevision],
    ) -> None:
        self._conn = conn
        self._since = since
        self._unread = revisions  # the first few superseded ones, and then the current one
        self._read: dict[str, dict[str, Calendar]] = {}
        self._pinned = {entry.revision_id: entry for entry in pinned}
        self._parsed: dict[int, Calendar | None] = {}

    @classmethod
    async def named_by(
        cls, conn: Connection, due_rows: Iterable[DueRow], timelines: Mapping[str, Timeline]
    ) -> "BatchCalendars":
        """List the revisions that govern the rows' undecided instants."""
        since: dict[_Key, datetime] = {}
        pinned: set[int] = set()
        for due_row in due_rows:
            if timeline := timelines.get(due_row.trigger_id):
                for key in _keys(timeline):
                    since[key] = min(due_row.decided_through, since.get(key, NEVER))
                for placement in _placements(timeline) if timeline.placements else ():
                    pinned.update(placement.revision_ids)
        current = {(entry.tenant_id, entry.name): entry for entry in await parsed_calendars.listed(conn, since)}
        edited = {key: at for key, at in since.items() if key not in current or current[key].updated_at >= at}
        revisions = await parsed_calendars.superseded(conn, edited, _MANY_REVISIONS)
        for key, entry in current.items():
            revisions.setdefault(key, []).append(entry)
        return cls(conn, since, revisions, await parsed_calendars.by_ids(conn, pinned))

    def of(self, tenant_id: str) -> Mapping[str, Calendar]:
        """Return the tenant's calendars by name. `read` adds to them."""
        return self._read.setdefault(tenant_id, {})

    async def read(self, due_row: DueRow, timeline: Timeline, evaluator: Evaluator) -> None:
        """Parse the calendars that the row needs, and give its placements theirs."""
        for key in _keys(timeline) if self._unread else ():
            if entries := self._unread.get(key):
                if len(entries) >= _MANY_REVISIONS:
                    evaluator.pacer_for(due_row)
                    earlier = await parsed_calendars.superseded(self._conn, {key: self._since[key]})
                    entries = [*earlier.get(key, ()), *(each for each in entries if each.superseded_at is None)]
                parsed = [(entry, await self._parse(entry, evaluator)) for entry in entries]
                self._read.setdefault(key[0], {})[key[1]] = parsed_calendars.through_edits(parsed)
                del self._unread[key]
        for placement in _placements(timeline) if self._pinned else ():
            for entry in filter(None, map(self._pinned.get, placement.revision_ids)):
                if calendar := await self._parse(entry, evaluator):
                    placement.calendars[entry.name] = calendar

    async def _parse(self, entry: CalendarRevision, evaluator: Evaluator) -> Calendar | None:
        if entry.revision_id not in self._parsed:
            self._parsed[entry.revision_id] = entry.cached() or await evaluator.parse(entry)
        return self._parsed[entry.revision_id]


def _keys(timeline: Timeline) -> list[_Key]:
    """Return the calendars that are looked up by name. A version that moves runs has them in its placements."""
    return [(v.tenant_id, name) for v in timeline.versions for name in v.spec.calendars if not v.spec.moves]


def _placements(timeline: Timeline) -> list[Placement]:
    return [placement for version in timeline.versions for placement in timeline.placements.get(version.version_id, ())]
