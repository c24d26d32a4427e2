"""Stored calendars in parsed form, through a cache that is keyed by revision."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from scheduler.decisions.scheduling.calendar_check import DatedRevision
from scheduler.decisions.scheduling.timeline import NEVER
from scheduler.pacing import Pacer
from scheduler.recurrence import Calendar, parse_calendar
from scheduler.recurrence.fair_cache import FairCache
from scheduler.recurrence.revised_calendar import RevisedCalendar
from scheduler.storage import calendar_revisions
from scheduler.storage.database import Connection, as_json, fetch_row, fetch_rows
from scheduler.storage.sizes import is_large
from schemas.errors import InvalidInput

CACHE_BYTES = 40_000_000

_cache = FairCache[Calendar](CACHE_BYTES, attrgetter("footprint"))
# The id of the writing transaction is part of the key, to tell apart a revision that was repaired by hand.
_COLUMNS = "tenant_id, name, revision, revision_id, written_by::text, updated_at, superseded_at"
_SMALL_CONTENT = f"CASE WHEN NOT {is_large('content')} THEN content::text END AS content"


class DamagedCalendar(Calendar):
    """Stored content that no longer parses. It raises when asked, so only the schedules that use it are affected."""

    def __init__(self, fault: InvalidInput) -> None:
        self._fault = str(fault)

    def excludes(self, instant: datetime, zone: object) -> bool:
        raise InvalidInput("calendars", f"a stored calendar is damaged: {self._fault}")

    def times_of_day(self, zone: object) -> set[int]:
        return set()

    def excluded_until(self, instant: datetime, zone: object) -> datetime | None:
        return instant if self.excludes(instant, zone) else None


def parse_stored(content: Any) -> Calendar:
    try:
        return parse_calendar(content)
    except InvalidInput as fault:
        return DamagedCalendar(fault)


class CalendarRevision(NamedTuple):
    """A stored calendar at one revision. `content` is None if it is too large to be read along with others."""

    tenant_id: str
    name: str
    revision: int
    revision_id: int
    written_by: str
    updated_at: datetime
    superseded_at: datetime | None
    content: str | None

    @property
    def _key(self) -> tuple[object, ...]:
        return self.revision_id, self.written_by, self.updated_at

    def cached(self) -> Calendar | None:
        return _cache.get(self.tenant_id, self._key)

    def parse(self, content: str) -> Calendar:
        calendar = parse_stored(orjson.loads(content))
        _cache.put(self.tenant_id, self._key, calendar)
        return calendar


async def listed(conn: Connection, wanted: Collection[tuple[str, str]]) -> list[CalendarRevision]:
    """Return the current revisions of the calendars that exist among these pairs of tenant and name."""
    if not wanted:
        return []
    sql = f"""SELECT {_COLUMNS}, {_SMALL_CONTENT} FROM json_to_recordset(%s) wanted(tenant_id text, name text)
                JOIN (SELECT *, xmin AS written_by, NULL::timestamptz AS superseded_at FROM calendar) c
               USING (tenant_id, name)"""
    return await fetch_rows(
        CalendarRevision, conn, sql, [as_json([{"tenant_id": t, "name": name} for t, name in wanted])]
    )


async def superseded(
    conn: Connection, since: Mapping[tuple[str, str], datetime], limit: int | None = None
) -> dict[tuple[str, str], list[CalendarRevision]]:
    """Return by tenant and name, oldest first, the first superseded revisions that govern from a time on."""
    sql = f"""SELECT found.* FROM json_to_recordset(%s) wanted(tenant text, called text, since timestamptz), LATERAL (
                SELECT {_COLUMNS}, {_SMALL_CONTENT} FROM (SELECT *, xmin AS written_by FROM calendar_revision) r
                 WHERE (tenant_id, name) = (wanted.tenant, wanted.called) AND superseded_at >= wanted.since
                 ORDER BY revision_id LIMIT %s) found"""
    wanted = [{"tenant": tenant_id, "called": name, "since": moment} for (tenant_id, name), moment in since.items()]
    found: dict[tuple[str, str], list[CalendarRevision]] = {}
    for entry in await fetch_rows(CalendarRevision, conn, sql, [as_json(wanted), limit]) if wanted else ():
        found.setdefault((entry.tenant_id, entry.name), []).append(entry)
    return found


async def by_ids(conn: Connection, revision_ids: Collection[int]) -> list[CalendarRevision]:
    if not revision_ids:
        return []
    sql = f"SELECT {_COLUMNS}, {_SMALL_CONTENT} FROM {calendar_revisions.ALL} r WHERE revision_id = ANY(%s::bigint[])"
    return await fetch_rows(CalendarRevision, conn, sql, [list(revision_ids)])


async def load(conn: Connection, entry: CalendarRevision, pacer: Pacer) -> Calendar | None:
    """Return the calendar from the cache, or read and parse it. None if it has expired since it was listed."""
    if calendar := entry.cached():
        return calendar
    if entry.content is None:
        sql = f"SELECT {_COLUMNS}, content::text FROM {calendar_revisions.ALL} r WHERE revision_id = %s"
        entry = await fetch_row(CalendarRevision, conn, sql, [entry.revision_id]) or entry
    return None if entry.content is None else await pacer.run(partial(entry.parse, entry.content))


def through_edits(parsed: Iterable[tuple[CalendarRevision, Calendar | None]]) -> Calendar:
    """Return one calendar that answers from these revisions of it, which are oldest first."""
    earlier, current = [], None
    for entry, calendar in parsed:
        if entry.superseded_at is None:
            current = calendar
        elif calendar:
            earlier.append((entry.superseded_at, calendar))
    return current if current and not earlier else RevisedCalendar(earlier, current)


async def calendars_of(
    conn: Connection, tenant_id: str, names: Collection[str], since: datetime | None = None
) -> dict[str, Calendar]:
    """Return those of a tenant's calendars that exist, by name.

    With `since`, each answers for any instant from then on by the revision that was in force at that instant.
    """
    calendars, pacer = {}, Pacer("")
    for (_, name), entries in (await _listed_since(conn, {(tenant_id, name) for name in names}, since)).items():
        calendars[name] = through_edits([(entry, await load(conn, entry, pacer)) for entry in entries])
    return calendars


async def histories(
    conn: Connection, wanted: Collection[tuple[str, str]], since: datetime
) -> dict[str, dict[str, list[DatedRevision]]]:
    """Return by tenant and then by name, oldest first, the readable revisions that govern from a time on."""
    found: dict[str, dict[str, list[DatedRevision]]] = {}
    pacer = Pacer("")
    for (tenant_id, name), entries in (await _listed_since(conn, wanted, since)).items():
        found.setdefault(tenant_id, {})[name] = [
            DatedRevision(entry.updated_at, entry.superseded_at or NEVER, entry.revision, calendar)
            for entry in entries
            if (calendar := await load(conn, entry, pacer)) and not isinstance(calendar, DamagedCalendar)
        ]
    return found


async def _listed_since(
    conn: Connection, wanted: Collection[tuple[str, str]], since: datetime | None
) -> dict[tuple[str, str], list[CalendarRevision]]:
    """Return by tenant and name the revisions that govern from a time on, or else only the current ones."""
    current = await listed(conn, wanted)
    revisions = await superseded(conn, dict.fromkeys(wanted, since)) if since else {}
    for entry in current:
        revisions.setdefault((entry.tenant_id, entry.name), []).append(entry)
    return revisions


async def calendars_at(
    conn: Connection, tenant_id: str, names: Collection[str], instant: datetime
) -> dict[str, Calendar]:
    """Return by name the revisions that were in force at an instant."""
    keys, pacer = {(tenant_id, name) for name in names}, Pacer("")
    entries = {entry.name: entry for entry in await listed(conn, keys)}
    entries |= {name: each[0] for (_, name), each in (await superseded(conn, dict.fromkeys(keys, instant), 1)).items()}
    return {name: calendar for name, entry in entries.items() if (calendar := await load(conn, entry, pacer))}
