"""`attempt` and `work_outcome`: each try at delivering a run, and what its job reported."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.ids import RunKey
from scheduler.storage import usage
from scheduler.storage.database import Connection, as_json, copy_rows, fetch_row, fetch_value, time_text
from scheduler.storage.fires import KEY, KEY_TYPES, by_day, day_table, same_key
from schemas.vocabulary import TransportResult


class NewAttempt(NamedTuple):
    attempt_id: str
    run: Run
    endpoint: str
    token_jti: str | None


class AttemptResult(NamedTuple):
    key: RunKey
    n: int
    transport_result: TransportResult
    http_status: int | None = None
    error: str | None = None
    retry_after_s: float | None = None
    response: bytes | None = None  # encrypted


class LastResult(NamedTuple):
    n: int
    transport_result: TransportResult
    http_status: int | None
    error: str | None


class Outcome(NamedTuple):
    state: str
    cause: str | None


async def insert(conn: Connection, attempts: Sequence[NewAttempt], now: datetime) -> None:
    columns = ("attempt_id", "fire_key", *RunKey._fields, "n", "endpoint", "dispatched_at", "deadline", "token_jti")
    rows = (
        (
            attempt_id,
            run.id,
            run.version.tenant_id,
            run.version.trigger_id,
            time_text(run.instant),
            run.sequence,
            run.attempt_count,
            endpoint,
            time_text(now),
            time_text(run.deadline),
            jti,
        )
        for attempt_id, run, endpoint, jti in attempts
    )
    await copy_rows(conn, "attempt", columns, rows)
    await usage.add(conn, [(each.run.version.tenant_id, each.run.instant, "attempts") for each in attempts])


async def record(conn: Connection, results: Sequence[AttemptResult], now: datetime) -> None:
    """Store the attempts' results. A real result replaces `lost`, as when a frozen worker wakes."""
    rows = (
        {
            "tenant_id": tenant_id,
            "trigger_id": trigger_id,
            "scheduled_instant": instant,
            "sequence": sequence,
            "n": n,
            "result": result,
            "status": status,
            "error": error,
            "response": response and response.hex(),
        }
        for (tenant_id, trigger_id, instant, sequence), n, result, status, error, _, response in results
    )
    for day, ended in by_day(rows).items():
        await conn.execute(
            f"""UPDATE {day_table("attempt", day)} a
                   SET finished_at = %s, transport_result = new.result, http_status = new.status, error = new.error,
                       response = decode(new.response, 'hex')
                  FROM json_to_recordset(%s)
                       new({KEY_TYPES}, n int, result text, status smallint, error text, response text)
                 WHERE {same_key("a", "new")} AND a.n = new.n AND coalesce(a.transport_result, 'lost') = 'lost'""",
            [now, as_json(ended)],
        )


async def delete(conn: Connection, unsent: Iterable[tuple[RunKey, int]]) -> None:
    """Delete attempts, given by run and number, for which no request went out."""
    rows = ({**key._asdict(), "n": n} for key, n in unsent)
    for day, of_day in by_day(rows).items():
        await conn.execute(
            f"""WITH deleted AS (
                  DELETE FROM {day_table("attempt", day)} a USING json_to_recordset(%s) old({KEY_TYPES}, n int)
                   WHERE {same_key("a", "old")} AND a.n = old.n RETURNING a.tenant_id, a.scheduled_instant)
                {usage.counting("SELECT *, 'attempts'::text, -1 FROM deleted")}""",
            [as_json(of_day)],
        )


async def last_result(conn: Connection, key: RunKey) -> LastResult | None:
    """Return the result of the run's latest attempt that has one."""
    sql = f"""SELECT n, transport_result, http_status, error FROM attempt
               WHERE {KEY} = (%s, %s, %s, %s) AND transport_result IS NOT NULL ORDER BY n DESC LIMIT 1"""
    return await fetch_row(LastResult, conn, sql, list(key))


async def any_in_flight(conn: Connection, key: RunKey, now: datetime) -> bool:
    sql = f"""SELECT true FROM attempt
               WHERE {KEY} = (%s, %s, %s, %s) AND transport_result IS NULL AND deadline > %s LIMIT 1"""
    return bool(await fetch_value(conn, sql, [*key, now]))


async def outcome_of(conn: Connection, key: RunKey) -> Outcome | None:
    sql = f"SELECT terminal_state AS state, cause FROM work_outcome WHERE {KEY} = (%s, %s, %s, %s)"
    return await fetch_row(Outcome, conn, sql, list(key))


async def insert_outcome(conn: Connection, key: RunKey, outcome: Outcome, actor: str, now: datetime) -> None:
    await conn.execute(
        f"""INSERT INTO work_outcome (fire_key, {", ".join(RunKey._fields)},
                                      terminal_state, cause, reported_by, reported_at)
            VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)""",
        [key.run_id, *key, *outcome, actor, now],
    )
