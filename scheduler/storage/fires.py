"""`fire`: the record of every run. It is partitioned by day, so every statement names its days."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from psycopg.errors import UniqueViolation

from scheduler.decisions.run import Run
from scheduler.ids import BACKFILLED, FIRST_MANUAL, SCHEDULED, RunKey
from scheduler.storage import usage, versions, windows
from scheduler.storage.database import (
    Connection,
    as_json,
    copy_rows,
    fetch_all,
    fetch_column,
    fetch_rows,
    fetch_value,
    savepoint,
    time_text,
)
from scheduler.storage.windows import IN_WINDOW
from schemas.vocabulary import Cause

KEY = "(tenant_id, trigger_id, scheduled_instant, sequence)"
KEY_TYPES = "tenant_id text, trigger_id uuid, scheduled_instant timestamptz, sequence int"

# The fields of a run that change after its decision.
CHANGING = {
    "state": "text",
    "cause": "text",
    "started_at": "timestamptz",
    "started_by": "text",
    "delivered_at": "timestamptz",
    "finished_at": "timestamptz",
    "attempt_count": "int",
    "redrives": "int",
}

_INSERTED = (
    *RunKey._fields,
    *("version_id", "origin", "state", "non_dispatch_cause", "end_cause", "decided_at", "tzdata_version"),
    *("utc_offset_s", "run_number", "due_at", "started_at", "delivered_at", "finished_at", "missed_through"),
    *("blocked_by", "moved_from"),
)


def same_key(left: str, right: str) -> str:
    return " AND ".join(f"{left}.{name} = {right}.{name}" for name in RunKey._fields)


def day_table(parent: str, day: date) -> str:
    return f"{parent}_{day:%Y%m%d}"


def by_day(rows: Iterable[dict[str, Any]]) -> dict[date, list[dict[str, Any]]]:
    days: dict[date, list[dict[str, Any]]] = {}
    for row in rows:
        days.setdefault(row["scheduled_instant"].date(), []).append(row)
    return days


def _causes(run: Run) -> tuple[Cause | None, Cause | None]:
    return (run.cause, None) if run.state == "skipped" else (None, run.cause)


def _row(run: Run, decided_at: str | None) -> tuple[Any, ...]:
    version = run.version
    return (
        version.tenant_id,
        version.trigger_id,
        time_text(run.instant),
        run.sequence,
        version.version_id,
        run.origin,
        run.state,
        *_causes(run),
        decided_at,
        run.tzdata_version,
        run.utc_offset_s,
        run.run_number,
        time_text(run.due_at),
        time_text(run.started_at),
        time_text(run.delivered_at),
        time_text(run.finished_at),
        time_text(run.missed_through),
        run.blocked_by,
        run.moved_from and time_text(run.moved_from),
    )


async def ensure_days(conn: Connection, days: Collection[date]) -> None:
    await conn.execute("SELECT ensure_history_day(day) FROM unnest(%s::date[]) day", [sorted(days)])


async def insert(conn: Connection, runs: Sequence[Run], now: datetime) -> Sequence[Run]:
    """Insert the runs and return those that were new. The caller must have locked their schedules."""
    await ensure_days(conn, {instant.date() for instant in {run.instant for run in runs}})
    decided_at = time_text(now)
    try:
        async with savepoint(conn):
            await copy_rows(conn, "fire", _INSERTED, (_row(run, decided_at) for run in runs))
    except UniqueViolation:
        known = await existing(conn, [run.key for run in runs])
        runs = [run for run in runs if run.key not in known]
        await copy_rows(conn, "fire", _INSERTED, (_row(run, decided_at) for run in runs))
    await usage.add(conn, [(run.version.tenant_id, run.instant, run.state) for run in runs])
    return runs


async def existing(conn: Connection, keys: Sequence[RunKey]) -> set[RunKey]:
    return await _among(conn, keys, "true")


async def _among(conn: Connection, keys: Iterable[RunKey], condition: str) -> set[RunKey]:
    sql = f"""SELECT wanted.* FROM json_to_recordset(%(keys)s) wanted({KEY_TYPES}), LATERAL (
                SELECT FROM fire f WHERE {same_key("f", "wanted")} AND {IN_WINDOW} AND {condition} LIMIT 1) found"""
    return {key for values in windows.key_groups(keys) for key in await fetch_rows(RunKey, conn, sql, values)}


def declared(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


def updating(day: date, source: str) -> str:
    """Return SQL that updates one day's runs from `source`, which has the key and the columns of `CHANGING`."""
    return f"""UPDATE {day_table("fire", day)} f
                  SET state = new.state, non_dispatch_cause = CASE WHEN new.state = 'skipped' THEN new.cause END,
                      end_cause = CASE WHEN new.state <> 'skipped' THEN new.cause END, started_at = new.started_at,
                      delivered_at = coalesce(f.delivered_at, new.delivered_at), finished_at = new.finished_at,
                      attempt_count = new.attempt_count, redrives = new.redrives, started_by = new.started_by,
                      dismissed_at = NULL
                 FROM {source} new WHERE {same_key("f", "new")}"""


async def update(conn: Connection, runs: Iterable[Run]) -> None:
    """Store the changes to locked runs that are not on the queue."""
    rows = (run.key._asdict() | {name: getattr(run, name) for name in CHANGING} for run in runs)
    source = f"ROWS FROM (json_to_recordset(%s) AS ({KEY_TYPES}, {declared(CHANGING)}))"
    for day, changed in by_day(rows).items():
        # All parts of a statement share its snapshot, so this reads the states from before the update.
        differences = f"""SELECT new.tenant_id, new.scheduled_instant, side.* FROM changed new, LATERAL (
                            SELECT state, -1 FROM {day_table("fire", day)} f WHERE {same_key("f", "new")}
                            UNION ALL SELECT new.state, 1) side"""
        await conn.execute(
            f"""WITH changed AS (SELECT * FROM {source}), recorded AS ({updating(day, "changed")})
                {usage.counting(differences)}""",
            [as_json(changed)],
        )


_RUN_COLUMNS = (
    "sequence",
    "utc_offset_s",
    "due_at",
    "state",
    "started_at",
    "delivered_at",
    "finished_at",
    "attempt_count",
    "redrives",
    "tzdata_version",
    "run_number",
    "missed_through",
    "blocked_by",
    "started_by",
    "moved_from",
)
_RUN = f"""SELECT f.scheduled_instant, coalesce(f.non_dispatch_cause, f.end_cause) AS cause,
                  {", ".join(f"f.{name}" for name in _RUN_COLUMNS)}, {versions.COLUMNS}
             FROM fire f JOIN trigger_version v USING (version_id)"""


def _run(row: Mapping[str, Any]) -> Run:
    columns = {name: row[name] for name in _RUN_COLUMNS}
    return Run(version=versions.version_of(row), instant=row["scheduled_instant"], cause=row["cause"], **columns)


async def get(conn: Connection, key: RunKey, *, lock: bool = False) -> Run | None:
    sql = f"""{_RUN} WHERE (f.tenant_id, f.trigger_id, f.scheduled_instant, f.sequence) = (%s, %s, %s, %s)
              {"FOR UPDATE OF f" if lock else ""}"""
    return next(map(_run, await versions.select_rows(conn, sql, list(key))), None)


async def lock_undelivered(conn: Connection, keys: Collection[RunKey]) -> list[Run]:
    """Lock and return those of the runs that ended undelivered. A late report may have changed the others."""
    sql = f"""SELECT found.* FROM json_to_recordset(%(keys)s) wanted({KEY_TYPES}), LATERAL (
                {_RUN} WHERE {same_key("f", "wanted")} AND f.state IN ('failed', 'cancelled') AND delivered_at IS NULL
                   AND {IN_WINDOW} LIMIT 1 FOR UPDATE OF f) found"""
    return [_run(row) for values in windows.key_groups(keys) for row in await versions.select_rows(conn, sql, values)]


async def instants_run_by_hand(
    conn: Connection, tenant_id: str, trigger_id: str, first: datetime, last: datetime, limit: int
) -> list[datetime]:
    """Return, oldest first, the times for which a manual run has started, or waits to, and no other run has."""
    started = "NOT (state IN ('skipped', 'cancelled') AND started_at IS NULL)"
    sql = f"""SELECT scheduled_instant FROM fire
               WHERE tenant_id = %s AND trigger_id = %s AND scheduled_instant BETWEEN %s AND %s AND {started}
               GROUP BY 1 HAVING min(sequence) >= {FIRST_MANUAL} ORDER BY 1 LIMIT %s"""
    return await fetch_column(conn, sql, [tenant_id, trigger_id, first, last, limit])


async def next_manual_sequence(conn: Connection, tenant_id: str, trigger_id: str, instant: datetime) -> int:
    sql = "SELECT max(sequence) FROM fire WHERE (tenant_id, trigger_id, scheduled_instant) = (%s, %s, %s)"
    return max(FIRST_MANUAL, int(await fetch_value(conn, sql, [tenant_id, trigger_id, instant]) or 0) + 1)


async def cancelled_among(conn: Connection, keys: Sequence[RunKey]) -> set[RunKey]:
    return await _among(conn, keys, "state = 'cancelled'")


async def instants_on_record(
    conn: Connection, tenant_id: str, trigger_id: str, first: datetime, last: datetime
) -> tuple[set[datetime], dict[datetime, int]]:
    """Return the instants that ran or wait to, and the redrive count of each backfilled run that never started."""
    sql = f"""SELECT scheduled_instant, sequence, redrives, state IN ('skipped', 'cancelled') AND started_at IS NULL
                FROM fire WHERE tenant_id = %s AND trigger_id = %s AND scheduled_instant BETWEEN %s AND %s
                 AND sequence IN ({SCHEDULED}, {BACKFILLED})"""
    rows = await fetch_all(conn, sql, [tenant_id, trigger_id, first, last])
    ran = {instant for instant, _, _, unstarted in rows if not unstarted}
    return ran, {at: redrives for at, sequence, redrives, unstarted in rows if unstarted and sequence == BACKFILLED}
