"""Reads and writes `trigger_placement`. Writes need the due row's lock. A version without any costs no query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from scheduler.decisions.scheduling.placement import Placement, Placements, by_version
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND
from scheduler.decisions.spec import Version
from scheduler.recurrence import Calendar, load_zone
from scheduler.recurrence.carry_over import offsets_of
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import instant_of
from scheduler.recurrence.moves import Shift
from scheduler.storage import backfills, parsed_calendars, versions
from scheduler.storage.database import Connection, as_json, fetch_value
from scheduler.storage.keep_alive import pacer_for
from scheduler.storage.parsed_calendars import CalendarRevision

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


async def load_current(conn: Connection, wanted: Iterable[Version]) -> dict[str, Placement]:
    """Return by version id the last placement of each current version that has one, with all that an edit needs."""
    current = {version_id: each[-1] for version_id, each in (await load(conn, wanted, NEVER)).items()}
    by_schedule = {placement.version.trigger_id: placement for placement in current.values()}
    for trigger_id, first, last in await backfills.ranges_before_creation(conn, by_schedule):
        seconds = range(instant_of(first - ONE_MICROSECOND) + 1, instant_of(last) + 1)
        by_schedule[trigger_id].backfilled = [*by_schedule[trigger_id].backfilled, seconds]
    for trigger_id, placement in by_schedule.items():
        if placement.backfilled:
            placement.first = await _first_of(conn, trigger_id)
    return current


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
