"""Reads and writes `trigger_placement`. Writes need the due row's lock. A version without any costs no query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta

from scheduler.decisions.scheduling.placement import Backfilled, Placement, Placements, by_version
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND
from scheduler.decisions.spec import Version
from scheduler.recurrence import Calendar, load_zone
from scheduler.recurrence.carry_over import offsets_of
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import instant_of
from scheduler.recurrence.moves import Shift
from scheduler.storage import backfills, installation, parsed_calendars, versions, windows
from scheduler.storage.backfills import BackfilledRange
from scheduler.storage.database import Connection, as_json, fetch_value
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import CalendarRevision

_MAX_RUNS = 3000  # of a backfill, that an edit looks at one by one
_VERSIONS = "json_to_recordset(%s) wanted(id uuid, version uuid, at timestamptz)"


def _rows(times: Iterable[tuple[Version, datetime]]) -> list[dict[str, object]]:
    """Return the parameter of `_VERSIONS`, for those of the versions that have placements."""
    return [{"id": each.trigger_id, "version": each.version_id, "at": at} for each, at in times if each.placed]


async def read(
    conn: Connection, wanted: Iterable[Version], since: datetime | Mapping[str, datetime], limit: int | None = None
) -> dict[str, list[Placement]]:
    """Return the versions' placements that govern from `since` on, without their calendars.

    `since` may be a time for each schedule id. With `limit`, only the first so many of each version are read.
    """
    placed = {version.version_id: version for version in wanted if version.placed}
    if not placed:
        return {}
    rows = _rows((each, since if isinstance(since, datetime) else since[each.trigger_id]) for each in placed.values())
    sql = f"""SELECT version_id, effective_at, revision_ids, carried, replaced_at IS NULL AND EXISTS (
                       SELECT FROM calendar_revision WHERE revision_id = ANY(revision_ids)) AS outdated
                FROM {_VERSIONS}, LATERAL (
                  SELECT * FROM trigger_placement WHERE (trigger_id, version_id) = (wanted.id, wanted.version)
                     AND coalesce(replaced_at >= wanted.at, true) ORDER BY placement_id LIMIT %s) p"""
    return by_version(
        Placement(
            placed[row["version_id"]],
            row["effective_at"],
            row["revision_ids"],
            tuple(Shift(*each[:3]) for each in row["carried"]),
            [each[3:] for each in row["carried"]],
            row["outdated"],
        )
        for row in with_checkpoints(await versions.select_rows(conn, sql, [as_json(rows), limit]))
    )


async def load(
    conn: Connection,
    wanted: Iterable[Version],
    since: datetime | Mapping[str, datetime] = LONG_AGO,
    limit: int | None = None,
) -> Placements:
    """Return what `read` does, with the calendars."""
    found = await read(conn, wanted, since, limit)
    await add_calendars(conn, [placement for each in found.values() for placement in each])
    return found


async def load_last(conn: Connection, wanted: Iterable[Version]) -> dict[str, Placement]:
    """Return by version id the last placement of each current version that has one."""
    return {version_id: each[-1] for version_id, each in (await load(conn, wanted, NEVER)).items()}


async def load_current(conn: Connection, wanted: Iterable[Version]) -> dict[str, Placement]:
    """Return what `load_last` does, with all that an edit needs."""
    current = await load_last(conn, wanted)
    backfilled = await _backfilled(conn, [placement.version for placement in current.values()])
    for version_id, placement in current.items():
        placement.backfilled = backfilled.get(version_id)
    return current


async def load_unplaced(conn: Connection, wanted: Iterable[Version]) -> dict[str, Placement]:
    """Return a stand-in for each current version without a placement whose first version's moves were backfilled.

    An edit that changes the originals needs it, because it may bring back one that the backfill has run.
    """
    unplaced = {each.version_id: each for each in wanted if each.number > 1 and not each.placed}
    found = await _backfilled(conn, unplaced.values())
    return {key: Placement(unplaced[key], backfilled=each) for key, each in found.items() if each.fires}


async def _backfilled(conn: Connection, current: Collection[Version]) -> dict[str, Backfilled]:
    """Return by version id what backfills have run before the creation of schedules that began by moving runs."""
    ranges = defaultdict(list)
    for each in await backfills.ranges_before_creation(conn, [version.trigger_id for version in current]):
        ranges[each.trigger_id].append(each)
    found = {}
    for version in (each for each in current if each.trigger_id in ranges):
        first = await _first_of(conn, version.trigger_id)
        if first is None or first.version.spec.moves:
            found[version.version_id] = await _runs_of(conn, first, ranges[version.trigger_id])
    return found


async def _runs_of(conn: Connection, first: Placement | None, ranges: Sequence[BackfilledRange]) -> Backfilled:
    """Return the latest runs in one schedule's ranges, and the parts of the ranges that come before those."""
    instants, listed_from = list[datetime](), NEVER
    if first:
        since, last = min(each.first for each in ranges), max(each.last for each in ranges)
        version = first.version
        instants = await backfills.latest_instants(conn, version.tenant_id, version.trigger_id, since, last, _MAX_RUNS)
        listed_from = instants[-1] if len(instants) == _MAX_RUNS else await _runs_kept_from(conn)
    earlier = [
        range(instant_of(each.first - ONE_MICROSECOND) + 1, min(instant_of(each.last) + 1, instant_of(listed_from)))
        for each in ranges
    ]
    return Backfilled(first, [instant_of(each) for each in instants], [each for each in earlier if each])


async def _runs_kept_from(conn: Connection) -> datetime:
    """Return a time after which retention has dropped no run. It makes today's tables before it drops any."""
    days, kept = await windows.history_days(conn), (await installation.settings(conn)).get("history_days")
    return datetime.combine(days[-1] - timedelta(days=kept), time(), UTC) if days and kept else LONG_AGO


async def _first_of(conn: Connection, trigger_id: str) -> Placement | None:
    """Return the placement with which a schedule was created, unless it has left history."""
    for version in await versions.load_numbered(conn, trigger_id, 1, 1):
        for placement in (await load(conn, [version], limit=1)).get(version.version_id, [Placement(version)]):
            if placement.effective_at is None:
                return placement
    return None


async def add_calendars(conn: Connection, placements: Collection[Placement]) -> None:
    entries = await parsed_calendars.by_ids(conn, {each for placement in placements for each in placement.revision_ids})
    pacer = pacer_for(conn, next((entry.tenant_id for entry in entries), ""))
    parsed = {entry.revision_id: (entry.name, await parsed_calendars.load(conn, entry, pacer)) for entry in entries}
    for placement in placements:
        revisions = (parsed[each] for each in placement.revision_ids if each in parsed)
        placement.calendars = {name: calendar for name, calendar in revisions if calendar}


async def calendars_to_follow(
    conn: Connection, current: Iterable[CalendarRevision], wanted: Collection[tuple[str, str]]
) -> dict[str, dict[str, tuple[int, Calendar]]]:
    """Parse the wanted ones of these revisions. Return each with its id, by tenant and then by name."""
    found: dict[str, dict[str, tuple[int, Calendar]]] = defaultdict(dict)
    for entry in (each for each in current if (each.tenant_id, each.name) in wanted):
        if calendar := await parsed_calendars.load(conn, entry, pacer_for(conn, entry.tenant_id)):
            found[entry.tenant_id][entry.name] = entry.revision_id, calendar
    return found


async def exist(conn: Connection, trigger_id: str) -> bool:
    return bool(
        await fetch_value(conn, "SELECT true FROM trigger_placement WHERE trigger_id = %s LIMIT 1", [trigger_id])
    )


async def end(conn: Connection, ended: Iterable[tuple[Version, datetime]]) -> None:
    """Note when the last placement of each version ends."""
    if rows := _rows(ended):
        sql = f"""UPDATE trigger_placement SET replaced_at = wanted.at FROM {_VERSIONS}
                   WHERE (trigger_id, version_id) = (wanted.id, wanted.version) AND replaced_at IS NULL"""
        await conn.execute(sql, [as_json(rows)])


async def insert(conn: Connection, placements: Placements) -> None:
    """Add placements. Each version's last is left open, until `end` ends it."""
    rows = [
        {
            "trigger_id": placement.version.trigger_id,
            "version_id": placement.version.version_id,
            "effective_at": placement.effective_at,
            "replaced_at": following and following.effective_at,
            "revision_ids": placement.revision_ids,
            "carried": _carried(placement),
        }
        for each in placements.values()
        for placement, following in _with_following(each)
    ]
    if rows:
        sql = """INSERT INTO trigger_placement
                        (trigger_id, version_id, effective_at, replaced_at, revision_ids, carried)
                 SELECT * FROM json_to_recordset(%s) new(trigger_id uuid, version_id uuid, effective_at timestamptz,
                        replaced_at timestamptz, revision_ids bigint[], carried jsonb)"""
        await conn.execute(sql, [as_json(rows)])


def _carried(placement: Placement) -> list[tuple[int | None, ...]]:
    """Return each shift with its offsets, so that it keeps its wall times through a tzdata update."""
    spec = placement.version.spec
    zone = load_zone(spec.zone if placement.carried and spec.is_readable else "UTC")
    return [(each.first, each.end, each.seconds, *offsets_of(each, zone)) for each in placement.carried]


def _with_following(placements: Sequence[Placement]) -> Iterable[tuple[Placement, Placement | None]]:
    return zip(placements, [*placements[1:], None], strict=True)
