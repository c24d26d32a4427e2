"""`trigger_version`, whose rows never change."""

import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson

from scheduler.decisions.versions import RULE_FIELDS, Version, rule_values, shared_rules
from scheduler.storage.database import Connection, copy_rows, fetch_all, id_array, time_text

_OWN = ("version_id", "trigger_id", "tenant_id", "name", "number", "effective_at", "payload_bytes", "description")
_NAMES = (*_OWN, "labels", *RULE_FIELDS)
_JSON = ("labels", "recurrence", "calendars")
_RULES_FROM = _NAMES.index(RULE_FIELDS[0])
_CALENDARS = RULE_FIELDS.index("calendars")
_TENANT = _NAMES.index("tenant_id")
_EFFECTIVE_AT = _NAMES.index("effective_at")
_own_values = attrgetter(*_NAMES[:_RULES_FROM])

# For `version_of`, from a table called v.
COLUMNS = ", ".join(f"v.{name}::text" if name in _JSON else f"v.{name}" for name in _NAMES)


@lru_cache(maxsize=1024)
def _calendar_names(text: str) -> tuple[str, ...] | None:
    names = orjson.loads(text)
    return tuple(names) if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def version_of(row: Sequence[Any]) -> Version:
    own, rules = list(row[:_RULES_FROM]), list(row[_RULES_FROM : len(_NAMES)])
    own[_TENANT] = sys.intern(own[_TENANT])
    rules[_CALENDARS] = _calendar_names(rules[_CALENDARS])
    if rules[_CALENDARS] is None:  # damaged: it fails when it is decided, and not here with its whole batch
        rules[0], rules[_CALENDARS] = "{}", ()
    own.append(shared_rules(*rules))
    return Version(*own)


async def load(conn: Connection, version_ids: Collection[str]) -> dict[str, Version]:
    if not version_ids:
        return {}
    sql = f"SELECT {COLUMNS} FROM trigger_version v WHERE version_id = ANY(%s::uuid[])"
    return {row[0]: version_of(row) for row in await fetch_all(conn, sql, [id_array(version_ids)])}


async def load_with_payloads(
    conn: Connection, version_ids: Collection[str], up_to_bytes: int
) -> list[tuple[Version, bytes | None]]:
    """Each version with its sealed payload, if it has one and that is small."""
    sql = f"""SELECT {COLUMNS}, CASE WHEN payload_bytes <= %s THEN payload_ref END
                FROM trigger_version v WHERE version_id = ANY(%s::uuid[])"""
    return [(version_of(row), row[-1]) for row in await fetch_all(conn, sql, [up_to_bytes, id_array(version_ids)])]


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


async def load_histories(conn: Connection, trigger_ids: Collection[str], since: datetime) -> dict[str, list[Version]]:
    """Each schedule's versions, oldest first, from the one that was in force at `since`."""
    sql = f"""SELECT {COLUMNS} FROM unnest(%s::uuid[]) wanted(id), LATERAL (
                SELECT * FROM trigger_version WHERE trigger_id = wanted.id AND number >= coalesce(
                  (SELECT number FROM trigger_version WHERE trigger_id = wanted.id AND effective_at < %s
                    ORDER BY number DESC LIMIT 1), 1)
                 ORDER BY number) v"""
    histories: dict[str, list[Version]] = {}
    for row in await fetch_all(conn, sql, [id_array(trigger_ids), since]):
        histories.setdefault(row[1], []).append(version_of(row))
    return histories


async def insert(conn: Connection, new: Sequence[tuple[Version, bytes | None]], now: datetime, actor: str) -> None:
    """Takes each version with its sealed payload."""

    def row(version: Version, sealed: bytes | None) -> list[Any]:
        own, rules = list(_own_values(version)), list(rule_values(version.rules))
        own[_EFFECTIVE_AT] = time_text(version.effective_at)
        rules[_CALENDARS] = orjson.dumps(rules[_CALENDARS]).decode()
        return [*own, *rules, sealed, created_at, actor]

    created_at = time_text(now)
    columns = (*_NAMES, "payload_ref", "created_at", "created_by")
    await copy_rows(conn, "trigger_version", columns, (row(*each) for each in new))
