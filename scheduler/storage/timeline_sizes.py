"""Measures a schedule's versions and pauses since a given time, without loading them."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_rows, fetch_value
from scheduler.storage.versions import LARGE, SINCE_EACH, TEXTS, first_number_since, since_each

MANY_VERSIONS = 8
MANY_PAUSES = 32
VERSION_BYTES = 2000  # what a version takes in memory, apart from its texts


class Extent(NamedTuple):
    trigger_id: str
    long: bool  # It has at least `MANY_VERSIONS` versions or `MANY_PAUSES` pauses.
    large_versions: int


async def extents(conn: Connection, since: Mapping[str, datetime]) -> dict[str, Extent]:
    """Return by trigger id the timelines that are long or have large versions. It reads only the newest rows."""
    sql = f"""
        SELECT wanted.id AS trigger_id, versions >= {MANY_VERSIONS} OR pauses >= {MANY_PAUSES} AS long,
               large AS large_versions
          FROM {SINCE_EACH}, LATERAL (
            SELECT count(*) AS versions, count(*) FILTER (WHERE large) AS large FROM (
              SELECT {LARGE} AS large, lag(effective_at) OVER (ORDER BY number DESC) AS replaced_at
                FROM trigger_version v WHERE trigger_id = wanted.id ORDER BY number DESC LIMIT {MANY_VERSIONS}) newest
             WHERE coalesce(replaced_at >= wanted.since, true)) v, LATERAL (
            SELECT count(*) AS pauses FROM (
              SELECT resumed_at FROM trigger_pause WHERE trigger_id = wanted.id
               ORDER BY pause_id DESC LIMIT {MANY_PAUSES}) newest
             WHERE coalesce(resumed_at >= wanted.since, true)) p
         WHERE versions >= {MANY_VERSIONS} OR pauses >= {MANY_PAUSES} OR large > 0"""
    return {each.trigger_id: each for each in await fetch_rows(Extent, conn, sql, [since_each(since)])}


async def first_over_limit(conn: Connection, since: Mapping[str, datetime], limit_bytes: int) -> str | None:
    """Return the name of a schedule whose versions from its time on take more than `limit_bytes`, if there is one."""
    texts = " + ".join(f"coalesce(octet_length({column}::text), 0)" for column in TEXTS)
    sql = f"""SELECT name FROM {SINCE_EACH}, LATERAL (
                SELECT min(name) AS name, sum({VERSION_BYTES} + {texts}) AS bytes FROM trigger_version v
                 WHERE trigger_id = wanted.id AND number >= {first_number_since("<")}) v
               WHERE bytes > %s LIMIT 1"""
    name: str | None = await fetch_value(conn, sql, [since_each(since), limit_bytes])
    return name
