"""Reads and writes `trigger_version`: one row for each version of a schedule's definition."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson
from psycopg.rows import dict_row

from scheduler.decisions.spec import (
    MAX_SHARED_RULE_LENGTH,
    SPEC_FIELDS,
    StoredRule,
    Version,
    rule_from_json,
    shared_spec,
)
from scheduler.recurrence.effort import with_checkpoints
from scheduler.storage.database import (
    Connection,
    Parameters,
    as_json,
    copy_rows,
    fetch_column,
    fetch_value,
    id_array,
    time_text,
)
from scheduler.storage.sizes import is_large

_VERSION_FIELDS = tuple(each.name for each in fields(Version) if each.name not in ("spec", "saved_late_at"))
_JSON_COLUMNS = ("labels", "recurrence", "calendars")

# What `version_of` needs, from a table called v.
COLUMNS = "CASE WHEN v.created_at > v.effective_at THEN v.created_at END AS saved_late_at, " + ", ".join(
    f"v.{name}::text" if name in _JSON_COLUMNS else f"v.{name}" for name in (*_VERSION_FIELDS, *SPEC_FIELDS)
)
# The columns that can be long, and SQL for whether one of them is.
TEXTS = ("v.recurrence", "v.labels", "v.description")
LARGE = is_large(*TEXTS)
# SQL for a table of schedule ids with one time each. Its parameter is the result of `since_each`.
SINCE_EACH = "json_to_recordset(%s) wanted(id uuid, since timestamptz)"


def since_each(since: Mapping[str, datetime]) -> str:
    return as_json([{"id": trigger_id, "since": moment} for trigger_id, moment in since.items()])


def first_number_since(comparison: str) -> str:
    """Return SQL for the number of the last version that took effect before (`<`) or by (`<=`) `wanted.since`."""
    return f"""coalesce((SELECT number FROM trigger_version WHERE trigger_id = wanted.id
                            AND effective_at {comparison} wanted.since ORDER BY number DESC LIMIT 1), 1)"""


@lru_cache(maxsize=1024)
def _calendar_names(text: str) -> tuple[str, ...] | None:
    """Return the names in a stored list, or None if it is damaged."""
    names = orjson.loads(text)
    return tuple(names) if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def _rule(text: str) -> StoredRule:
    return rule_from_json(orjson.loads(text))


_cached_rule = lru_cache(maxsize=8192)(_rule)


def version_of(row: Mapping[str, Any]) -> Version:
    """Build a version from `COLUMNS`, by name. A damaged one loads too, and fails only when it is decided."""
    text, calendars = row["recurrence"], _calendar_names(row["calendars"])
    if calendars is None:  # It must not run without its exclusions.
        text, calendars = "{}", ()
    recurrence = _cached_rule(text) if len(text) <= MAX_SHARED_RULE_LENGTH else _rule(text)
    return Version(
        version_id=row["version_id"],
        trigger_id=row["trigger_id"],
        tenant_id=sys.intern(row["tenant_id"]),
        name=row["name"],
        number=row["number"],
        effective_at=row["effective_at"],
        payload_bytes=row["payload_bytes"],
        delivery_bytes=row["delivery_bytes"],
        description=row["description"],
        labels=row["labels"],
        placed=row["placed"],
        saved_late_at=row["saved_late_at"],
        spec=shared_spec({**row, "recurrence": recurrence, "calendars": calendars}),
    )


async def select_rows(conn: Connection, sql: str, parameters: Parameters) -> Sequence[Mapping[str, Any]]:
    """Return rows by column name, for results that `fetch_rows` cannot build, such as a version with its spec."""
    return await (await conn.cursor(row_factory=dict_row).execute(sql, parameters)).fetchall()


async def load(conn: Connection, version_ids: Collection[str]) -> dict[str, Version]:
    if not version_ids:
        return {}
    sql = f"SELECT {COLUMNS} FROM trigger_version v WHERE version_id = ANY(%s::uuid[])"
    return {row["version_id"]: version_of(row) for row in await select_rows(conn, sql, [id_array(version_ids)])}


async def load_with_payloads(
    conn: Connection, version_ids: Collection[str], up_to_bytes: int, *, large: bool = True
) -> list[tuple[Version, bytes | None]]:
    """Return each version with its encrypted payload, or None if that is null or longer than `up_to_bytes`.

    `large=False` leaves out the `LARGE` versions.
    """
    sql = f"""SELECT {COLUMNS}, CASE WHEN payload_bytes <= %s THEN payload_ref END AS payload
                FROM trigger_version v WHERE version_id = ANY(%s::uuid[]) {"" if large else f"AND NOT {LARGE}"}"""
    return [
        (version_of(row), row["payload"]) for row in await select_rows(conn, sql, [up_to_bytes, id_array(version_ids)])
    ]


async def interleave_by_tenant(conn: Connection, version_ids: Collection[str]) -> list[str]:
    """Return the ids that exist: one of each tenant first, then a second of each, and so on."""
    sql = """SELECT version_id FROM trigger_version WHERE version_id = ANY(%s::uuid[])
              ORDER BY row_number() OVER (PARTITION BY tenant_id)"""
    return await fetch_column(conn, sql, [id_array(version_ids)])


async def load_payloads(conn: Connection, version_ids: Collection[str]) -> dict[str, bytes]:
    """Return the encrypted payloads by version id, leaving out those that are null."""
    return await _load_encrypted(conn, "payload_ref", version_ids)


async def load_deliveries(conn: Connection, wanted: Iterable[Version]) -> dict[str, bytes]:
    """Return the encrypted deliveries by version id. It makes no query if no version has one."""
    return await _load_encrypted(conn, "delivery_ref", {each.version_id for each in wanted if each.delivery_bytes})


async def _load_encrypted(conn: Connection, column: str, version_ids: Collection[str]) -> dict[str, bytes]:
    if not version_ids:
        return {}
    cursor = await conn.execute(
        f"""SELECT version_id::text, {column} FROM trigger_version
            WHERE version_id = ANY(%s::uuid[]) AND {column} IS NOT NULL""",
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
    for row in with_checkpoints(await select_rows(conn, sql, [since_each(since)])):
        histories.setdefault(row["trigger_id"], []).append(version_of(row))
    return histories


async def load_next(
    conn: Connection, trigger_id: str, after: datetime, limit: int
) -> tuple[list[Version], datetime | None]:
    """Return the first versions that govern instants after the given time, and when a later one first takes effect."""
    sql = f"""SELECT {COLUMNS} FROM {SINCE_EACH}, LATERAL (
                SELECT * FROM trigger_version WHERE trigger_id = wanted.id AND number >= {first_number_since("<=")}
                 ORDER BY number LIMIT %s) v"""
    found = [version_of(row) for row in await select_rows(conn, sql, [since_each({trigger_id: after}), limit])]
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


async def load_numbered(conn: Connection, trigger_id: str, first: int, last: int) -> list[Version]:
    """Return the versions with these numbers and those between, with descriptions and labels left empty."""
    columns = COLUMNS.replace("v.description", "NULL AS description").replace("v.labels::text", "'{}' AS labels")
    sql = f"SELECT {columns} FROM trigger_version v WHERE trigger_id = %s AND number BETWEEN %s AND %s ORDER BY number"
    return [version_of(row) for row in await select_rows(conn, sql, [trigger_id, first, last])]


async def insert(
    conn: Connection, new: Sequence[tuple[Version, bytes | None, bytes | None, str]], now: datetime
) -> None:
    """Insert each version with its encrypted payload and delivery, and its actor."""
    plain = [name for name in _VERSION_FIELDS if name != "effective_at"]
    plain_in_spec = [name for name in SPEC_FIELDS if name not in _JSON_COLUMNS]
    plain_values = attrgetter(*plain, *(f"spec.{name}" for name in plain_in_spec))
    converted = ("effective_at", "recurrence", "calendars", "payload_ref", "delivery_ref", "created_at", "created_by")
    rows = (
        (
            *plain_values(version),
            time_text(version.effective_at),
            as_json(version.spec.recurrence.to_json()),
            as_json(version.spec.calendars),
            payload,
            delivery,
            time_text(now),
            actor,
        )
        for version, payload, delivery, actor in new
    )
    await copy_rows(conn, "trigger_version", (*plain, *plain_in_spec, *converted), rows)
