"""Finding and dismissing dead letters, and the other undelivered runs that a bulk redrive can take."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from scheduler.decisions.owed import DEAD_LETTER_CAUSES, Recoverable
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER
from scheduler.ids import BACKFILLED, SCHEDULED, RunKey
from scheduler.storage import windows
from scheduler.storage.database import Connection, as_json, fetch_value, id_array
from scheduler.storage.fires import KEY_TYPES, by_day, day_table, same_key
from scheduler.storage.windows import IN_WINDOW

# The condition on a row of `fire`. It is the SQL of `owed.is_dead_letter`, made from the same table.
IS_DEAD_LETTER = f"""(end_cause IN ({", ".join(map(repr, DEAD_LETTER_CAUSES))})
                      AND delivered_at IS NULL AND dismissed_at IS NULL)"""


@dataclass(frozen=True)
class Selection:
    """Which of a tenant's undelivered runs to take. `since` and `until` are on the instant, and both included."""

    tenant_id: str
    recoverable: Recoverable
    since: datetime = LONG_AGO
    until: datetime = NEVER
    target: str | None = None
    trigger_id: str | None = None
    dead_letters: bool = True
    paused_since: datetime | None = None  # also the runs that a pause cancelled from this time on
    schedule: str | None = None  # with `trigger_id`, also the runs of the other schedules that have had this name

    def values(self) -> dict[str, Any]:
        return vars(self) | self.recoverable._asdict()


_SELECTED = f"""
    fire f WHERE f.tenant_id = %(tenant_id)s AND {IN_WINDOW}
       AND (scheduled_instant >= %(instant_from)s OR finished_at >= %(ended_from)s)
       AND (%(trigger_id)s::uuid IS NULL OR f.trigger_id = %(trigger_id)s
            OR (SELECT name FROM trigger_version WHERE version_id = f.version_id) = %(schedule)s::text)
       AND (%(target)s::text IS NULL
            OR (SELECT target_name FROM trigger_version WHERE version_id = f.version_id) = %(target)s)
       AND end_cause IS NOT NULL AND (
         %(dead_letters)s AND {IS_DEAD_LETTER}
         OR end_cause = 'paused' AND finished_at >= %(paused_since)s AND delivered_at IS NULL
            AND (sequence <> {SCHEDULED} OR (
                   SELECT true FROM fire b WHERE {IN_WINDOW}
                      AND (b.tenant_id, b.trigger_id, b.scheduled_instant, b.sequence)
                        = (f.tenant_id, f.trigger_id, f.scheduled_instant, {BACKFILLED})) IS NULL))"""


async def count_by_version(conn: Connection, selection: Selection) -> dict[str, int]:
    sql = f"SELECT version_id, count(*) FROM {_SELECTED} GROUP BY 1"
    counts: Counter[str] = Counter()
    for window in await windows.oldest_first(conn, selection.since, selection.until):
        counts.update(dict(await windows.fetch_in(conn, window, sql, selection.values())))
    return counts


async def oldest(
    conn: Connection, selection: Selection, limit: int, *, but_not_versions: Collection[str] = ()
) -> list[RunKey]:
    sql = f"""SELECT {", ".join(RunKey._fields)} FROM {_SELECTED} AND version_id <> ALL(%(others)s::uuid[])
               ORDER BY scheduled_instant, trigger_id, sequence LIMIT %(limit)s"""
    values = selection.values() | {"others": id_array(but_not_versions)}
    keys: list[RunKey] = []
    for window in await windows.oldest_first(conn, selection.since, selection.until):
        keys += map(RunKey._make, await windows.fetch_in(conn, window, sql, values | {"limit": limit - len(keys)}))
        if len(keys) == limit:
            break
    return keys


async def dismiss(conn: Connection, keys: Sequence[RunKey], now: datetime) -> int:
    """Mark those of the runs that are dead letters as dismissed, and return how many they were."""
    dismissed = 0
    for day, rows in by_day(key._asdict() for key in keys).items():
        cursor = await conn.execute(
            f"""UPDATE {day_table("fire", day)} f SET dismissed_at = %s FROM json_to_recordset(%s) wanted({KEY_TYPES})
                 WHERE {same_key("f", "wanted")} AND {IS_DEAD_LETTER}""",
            [now, as_json(rows)],
        )
        dismissed += cursor.rowcount
    return dismissed


async def any_ended_since(conn: Connection, day: date, moment: datetime) -> bool:
    """Return whether that day of history has a dead letter or a cancelled run that ended at or after the given time."""
    sql = f"""SELECT true FROM {day_table("fire", day)}
               WHERE end_cause IS NOT NULL AND delivered_at IS NULL AND finished_at >= %s LIMIT 1"""
    return bool(await fetch_value(conn, sql, [moment]))
