"""Stored calendars in parsed form, through a cache that is keyed by revision."""

from collections.abc import Collection
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from scheduler.pacing import Pacer
from scheduler.recurrence import Calendar, parse_calendar
from scheduler.recurrence.fair_cache import FairCache
from scheduler.storage.database import Connection, as_json, fetch_row, fetch_rows
from scheduler.storage.sizes import is_large
from schemas.errors import InvalidInput

CACHE_BYTES = 40_000_000

_cache = FairCache[Calendar](CACHE_BYTES, attrgetter("footprint"))
# The id of the writing transaction is part of the revision. It tells apart a calendar that was deleted and made
# again, or repaired by hand.
_REVISION = "concat_ws(' ', revision, updated_at, calendar.xmin) AS revision"


class DamagedCalendar(Calendar):
    """Stored content that no longer parses. It raises when asked, so only the schedules that use it are affected."""

    def __init__(self, fault: InvalidInput) -> None:
        self._fault = str(fault)

    def excludes(self, instant: datetime, zone: object) -> bool:
        raise InvalidInput("calendars", f"a stored calendar is damaged: {self._fault}")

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
    revision: str
    content: str | None

    def cached(self) -> Calendar | None:
        return _cache.get(self.tenant_id, (self.name, self.revision))

    def parse(self, content: str) -> Calendar:
        calendar = parse_stored(orjson.loads(content))
        _cache.put(self.tenant_id, (self.name, self.revision), calendar)
        return calendar


async def listed(conn: Connection, wanted: Collection[tuple[str, str]]) -> list[CalendarRevision]:
    """Return the calendars that exist among these pairs of tenant and name."""
    if not wanted:
        return []
    sql = f"""SELECT tenant_id, name, {_REVISION}, CASE WHEN NOT {is_large("content")} THEN content::text END AS content
                FROM json_to_recordset(%s) wanted(tenant_id text, name text) JOIN calendar USING (tenant_id, name)"""
    return await fetch_rows(
        CalendarRevision, conn, sql, [as_json([{"tenant_id": t, "name": name} for t, name in wanted])]
    )


async def load(conn: Connection, entry: CalendarRevision, pacer: Pacer) -> Calendar | None:
    """Return the calendar from the cache, or read and parse it. None if it has been deleted since it was listed."""
    if calendar := entry.cached():
        return calendar
    if entry.content is None:
        sql = f"SELECT tenant_id, name, {_REVISION}, content::text FROM calendar WHERE tenant_id = %s AND name = %s"
        entry = await fetch_row(CalendarRevision, conn, sql, [entry.tenant_id, entry.name]) or entry
    return None if entry.content is None else await pacer.run(partial(entry.parse, entry.content))


async def calendars_of(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Calendar]:
    """Return those of a tenant's calendars that exist, by name."""
    entries, pacer = await listed(conn, {(tenant_id, name) for name in names}), Pacer("")
    return {entry.name: calendar for entry in entries if (calendar := await load(conn, entry, pacer))}
