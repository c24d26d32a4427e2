"""`trigger_version`, whose rows never change."""

import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson

from scheduler.decisions.spec import SPEC_FIELDS, Version, shared_spec, spec_values
from scheduler.recurrence.effort import with_checkpoints
from scheduler.storage.database import (
    Connection,
    as_json,
    copy_rows,
    fetch_all,
    fetch_column,
    fetch_value,
    id_array,
    time_text,
)
from scheduler.storage.sizes import is_large

_OWN = ("version_id", "trigger_id", "tenant_id", "name", "number", "effective_at", "payload_bytes", "description")
_NAMES = (*_OWN, "labels", *SPEC_FIELDS)
_JSON = ("labels", "recurrence", "calendars")
_RULES_FROM = _NAMES.index(SPEC_FIELDS[0])
_CALENDARS = SPEC_FIELDS.index("calendars")
_TENANT = _NAMES.index("tenant_id")
_EFFECTIVE_AT = _NAMES.index("effective_at")
_own_values = attrgetter(*_NAMES[:_RULES_FROM])

# For `version_of`, from a table called v.
COLUMNS = ", ".join(f"v.{name}::text" if name in _JSON else f"v.{name}" for name in _NAMES)
# The columns that can be long, and whether one of them is.
TEXTS = ("v.recurrence", "v.labels", "v.description")
LARGE = is_large(*TEXTS)
# A time for each of some schedules, from the parameter that `since_each` makes.
SINCE_EACH = "json_to_recordset(%s) wanted(id uuid, since timestamptz)"


def since_each(since: Mapping[str, datetime]) -> str:
    return as_json([{"id": trigger_id, "since": moment} for trigger_id, moment in since.items()])


def first_number_since(comparison: str) -> str:
    """Return SQL for the number of the last version that took effect before (`<`) or by (`<=`) `wanted.since`."""
    return f"""coalesce((SELECT number FROM trigger_version WHERE trigger_id = wanted.id
                            AND effective_at {comparison} wanted.since ORDER BY number DESC LIMIT 1), 1)"""


@lru_cache(maxsize=1024)
def _calendar_names(text: str) -> tuple[str, ...] | None:
    names = orjson.loads(text)
    return tuple(names) if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def version_of(row: Sequence[Any]) -> Version:
    own, spec = list(row[:_RULES_FROM]), list(row[_RULES_FROM : len(_NAMES)])
    own[_TENANT] = sys.intern(own[_TENANT])
    spec[_CALENDARS] = _calendar_names(spec[_CALENDARS])
    if spec[_CALENDARS] is None:  # damaged: it fails when it is decided, and not here with its whole batch
        spec[0], spec[_CALENDARS] = "{}", ()
    own.append(shared_spec(*spec))
    return Version(*own)


async def load(conn: Connection, version_ids: Collection[str]) -> dict[str, Version]:
    if not version_ids:
        return {}
    sql = f"SELECT {COLUMNS} FROM trigger_version v WHERE version_id = ANY(%s::uuid[])"
    return {row[0]: version_of(row) for row in await fetch_all(conn, sql, [id_array(version_ids)])}


async def load_with_payloads(
    conn: Connection, version_ids: Collection[str], up_to_bytes: int, *, large: bool = True
) -> list[tuple[Version, bytes | None]]:
    """Each version with its sealed payload, if it has one and that is small. `large=False` omits `LARGE` ones."""
    sql = f"""SELECT {COLUMNS}, CASE WHEN payload_bytes <= %s THEN payload_ref END
                FROM trigger_version v WHERE version_id = ANY(%s::uuid[]) {"" if large else f"AND NOT {LARGE}"}"""
    return [(version_of(row), row[-1]) for row in await fetch_all(conn, sql, [up_to_bytes, id_array(version_ids)])]


async def in_turns(conn: Connection, version_ids: Collection[str]) -> list[str]:
    """Return the ids that exist: one of each tenant first, then a second of each, and so on."""
    sql = """SELECT version_id FROM trigger_version WHERE version_id = ANY(%s::uuid[])
              ORDER BY row_number() OVER (PARTITION BY tenant_id)"""
    return await fetch_column(conn, sql, [id_array(version_ids)])


async def load_payloads(conn: Connection, version_ids: Collection[str]) -> dict[str, bytes]:
    """Sealed. A version whose payload is null is left out."""
    if not version_ids:
        return {}
    cursor = await conn.execute(
        """SELECT version_id::text, payload_ref FROM trigger_version
            WHERE version_id = ANY(%s::uuid[]) AND payload_ref IS NOT NULL""",
        [id_array(version_ids)],
        binary=True,
    )
    return dict(await cursor.fetchall())


async def load_histories(conn: Connection, since: Mapping[str, datetime]) -> dict[str, list[Version]]:
    """Return each schedule's versions, oldest first, from the one that was in force at the schedule's time."""
    sql = f"""SELECT {COLUMNS} FROM {SINCE_EACH}, LATERAL (
                SELECT * FROM trigger_version WHERE trigger_id = wanted.id AND number >= {first_number_since("<")}
                 ORDER BY number) v"""
    histories: dict[str, list[Version]] = {}
    for row in with_checkpoints(await fetch_all(conn, sql, [since_each(since)])):
        histories.setdefault(row[1], []).append(version_of(row))
    return histories


async def load_next(
    conn: Connection, trigger_id: str, after: datetime, limit: int
) -> tuple[list[Version], datetime | None]:
    """Return the first versions that govern instants after the given time, and when a later one first takes effect."""
    sql = f"""SELECT {COLUMNS} FROM {SINCE_EACH}, LATERAL (
                SELECT * FROM trigger_version WHERE trigger_id = wanted.id AND number >= {first_number_since("<=")}
                 ORDER BY number LIMIT %s) v"""
    found = [version_of(row) for row in await fetch_all(conn, sql, [since_each({trigger_id: after}), limit])]
    if len(found) < limit:
        return found, None
    return found, await first_effect_after(conn, trigger_id, found[-1].number)


async def first_effect_after(conn: Connection, trigger_id: str, number: int) -> datetime | None:
    """Return the earliest time at which a version with a higher number takes effect."""
    sql = "SELECT min(effective_at) FROM trigger_version WHERE trigger_id = %s AND number > %s"
    earliest: datetime | None = await fetch_value(conn, sql, [trigger_id, number])
    return earliest


async def number_at(conn: Connection, trigger_id: str, instant: datetime) -> int:
    """Return the number of the version that governs the instant, which is 1 before the schedule was created."""
    sql = f"SELECT {first_number_since('<')} FROM {SINCE_EACH}"
    return int(await fetch_value(conn, sql, [since_each({trigger_id: instant})]))


async def load_rules(conn: Connection, trigger_id: str, first: int, last: int) -> list[Version]:
    """Return the versions with these numbers and those between, with descriptions and labels left empty."""
    columns = COLUMNS.replace("v.description", "NULL").replace("v.labels", "'{}'")
    sql = f"SELECT {columns} FROM trigger_version v WHERE trigger_id = %s AND number BETWEEN %s AND %s ORDER BY number"
    return [version_of(row) for row in await fetch_all(conn, sql, [trigger_id, first, last])]


async def insert(conn: Connection, new: Sequence[tuple[Version, bytes | None]], now: datetime, actor: str) -> None:
    """Takes each version with its sealed payload."""

    def row(version: Version, sealed: bytes | None) -> list[Any]:
        own, spec = list(_own_values(version)), list(spec_values(version.spec))
        own[_EFFECTIVE_AT] = time_text(version.effective_at)
        spec[_CALENDARS] = orjson.dumps(spec[_CALENDARS]).decode()
        return [*own, *spec, sealed, created_at, actor]

    created_at = time_text(now)
    columns = (*_NAMES, "payload_ref", "created_at", "created_by")
    await copy_rows(conn, "trigger_version", columns, (row(*each) for each in new))
