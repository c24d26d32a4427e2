"""`open_run`: the queue of runs that are pending or running.

Under an overlap policy a schedule's runs take turns. One is admitted as `blocked` whenever the schedule has any open
run, and the lowest-numbered blocked run is released when no other is unblocked. Runs are admitted under the schedule's
lock, so their numbers commit in order and any two releasers pick the same run: two are never released at once.
A release can be missed, when a run is admitted just as its blocker ends, so the worker also sweeps for them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, cast

from scheduler.decisions.run import Phase, Run
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.spec import Version
from scheduler.ids import BACKFILLED, FIRST_ID, RunKey, run_id
from scheduler.storage import fires, usage
from scheduler.storage.database import (
    Connection,
    as_json,
    copy_rows,
    fetch_all,
    fetch_column,
    fetch_row,
    fetch_rows,
    fetch_value,
    id_array,
    time_text,
)
from scheduler.storage.wakeups import Lane
from schemas.placement import partition_of
from schemas.vocabulary import CancelCause


@dataclass(slots=True)
class _LockedRun(Run):
    """A run with the address of its row, which is valid while the transaction has the row locked."""

    ctid: str = ""


class OpenRow(NamedTuple):
    """An open run without its version."""

    version_id: str
    scheduled_instant: datetime
    sequence: int
    utc_offset_s: int
    due_at: datetime
    started_at: datetime | None
    attempt_count: int
    redrives: int
    ctid: str
    paced: bool
    phase: Phase
    ready_at: datetime | None
    deadline: datetime | None
    started_by: str | None
    attempt_limit: int
    stop_cause: CancelCause | None
    moved_from: datetime | None
    expires_at: datetime | None

    def run(self, version: Version) -> Run:
        return _LockedRun(
            version,
            self.scheduled_instant,
            self.sequence,
            self.utc_offset_s,
            self.due_at,
            state="pending" if self.deadline is None else "running",
            started_at=self.started_at,
            attempt_count=self.attempt_count,
            redrives=self.redrives,
            ctid=self.ctid,
            paced=self.paced,
            phase=self.phase,
            ready_at=self.ready_at,
            deadline=self.deadline,
            started_by=self.started_by,
            attempt_limit=self.attempt_limit,
            stop_cause=self.stop_cause,
            moved_from=self.moved_from,
            expires_at=self.expires_at,
        )


_COLUMNS = ", ".join("o.ctid::text" if name == "ctid" else f"o.{name}" for name in OpenRow._fields)
_LANE = "partition_id, tenant_id, lane, paced"
_LANES = "json_to_recordset(%s) AS (p smallint, t text, l uuid, c bool, since timestamptz, n int)"
_IN_LANE = "(partition_id, tenant_id, lane, paced) = (line.p, line.t, line.l, line.c) AND ready_at >= line.since"


class _CountRow(NamedTuple):
    trigger_id: str
    total: int
    waiting: int
    blocked: int
    backfilled: int
    catching_up: int
    spared: int
    scheduled_instant: datetime  # with `sequence`, of the oldest run
    sequence: int

    def open_runs(self) -> OpenRuns:
        return OpenRuns(
            total=self.total,
            waiting=self.waiting,
            blocked=self.blocked,
            backfilled=self.backfilled,
            catching_up=self.catching_up,
            spared=self.spared,
            oldest=run_id(self.trigger_id, self.scheduled_instant, self.sequence),
        )


class _LaneHead(NamedTuple):
    partition_id: int
    tenant_id: str
    lane: str
    paced: bool
    ready_at: datetime

    def entry(self) -> tuple[Lane, datetime]:
        return Lane(self.partition_id, self.tenant_id, self.lane, self.paced), self.ready_at


def lane_of(run: Run) -> Lane:
    version = run.version
    return _lane(version.tenant_id, version.spec.target_id, run.paced)


@lru_cache(maxsize=4096)
def _lane(tenant_id: str, target_id: str | None, paced: bool) -> Lane:
    return Lane(partition_of(tenant_id), tenant_id, target_id or FIRST_ID, paced)


async def insert(conn: Connection, runs: Sequence[Run]) -> None:
    columns = (
        f"{_LANE}, trigger_id, scheduled_instant, sequence, version_id, phase, ready_at, utc_offset_s, due_at, "
        "started_at, started_by, attempt_count, attempt_limit, redrives, moved_from, expires_at"
    )
    rows = (
        (
            *lane_of(run),
            run.version.trigger_id,
            time_text(run.instant),
            run.sequence,
            run.version.version_id,
            run.phase,
            time_text(run.ready_at),
            run.utc_offset_s,
            time_text(run.due_at),
            time_text(run.started_at),
            run.started_by,
            run.attempt_count,
            run.attempt_limit,
            run.redrives,
            run.moved_from and time_text(run.moved_from),
            run.expires_at and time_text(run.expires_at),
        )
        for run in runs
    )
    await copy_rows(conn, "open_run", columns.split(", "), rows)


async def count(conn: Connection, trigger_ids: Collection[str], up_to: int | None = None) -> dict[str, OpenRuns]:
    """Count each schedule's open runs, stopping at `up_to`. A schedule that has none is left out."""
    sql = f"""SELECT trigger_id, total, waiting, blocked, backfilled, catching_up, spared, oldest.* FROM (
                SELECT wanted.id AS trigger_id, min(o.id) AS first, count(*) AS total,
                       count(*) FILTER (WHERE deadline IS NULL) AS waiting,
                       count(*) FILTER (WHERE phase = 'blocked') AS blocked,
                       count(*) FILTER (WHERE sequence = {BACKFILLED}) AS backfilled,
                       count(*) FILTER (WHERE paced AND sequence + redrives = 0) AS catching_up,
                       count(*) FILTER (WHERE sequence = {BACKFILLED}
                                           OR phase = 'blocked' AND (sequence + redrives > 0 OR paced)) AS spared
                  FROM unnest(%s::uuid[]) wanted(id), LATERAL (
                    SELECT id, deadline, phase, sequence, redrives, paced FROM open_run
                     WHERE trigger_id = wanted.id LIMIT %s) o
                 GROUP BY wanted.id) counted,
                LATERAL (SELECT scheduled_instant, sequence FROM open_run WHERE id = counted.first LIMIT 1) oldest"""
    rows = await fetch_rows(_CountRow, conn, sql, [id_array(set(trigger_ids)), up_to])
    return {row.trigger_id: row.open_runs() for row in rows}


async def read(conn: Connection, key: RunKey) -> OpenRow | None:
    sql = f"SELECT {_COLUMNS} FROM open_run o WHERE (trigger_id, scheduled_instant, sequence) = (%s, %s, %s)"
    return await fetch_row(OpenRow, conn, sql, list(key[1:]))


async def lock(conn: Connection, keys: Collection[RunKey]) -> list[OpenRow]:
    sql = f"""SELECT found.* FROM json_to_recordset(%s) wanted(t uuid, i timestamptz, s int), LATERAL (
                SELECT {_COLUMNS} FROM open_run o
                 WHERE (trigger_id, scheduled_instant, sequence) = (wanted.t, wanted.i, wanted.s) FOR UPDATE) found"""
    wanted = [{"t": key[1], "i": key[2], "s": key[3]} for key in sorted(keys, key=lambda key: key[1:])]
    return await fetch_rows(OpenRow, conn, sql, [as_json(wanted)])


async def lock_of_schedules(conn: Connection, trigger_ids: Collection[str]) -> list[OpenRow]:
    sql = f"""SELECT {_COLUMNS} FROM open_run o WHERE trigger_id = ANY(%s::uuid[])
               ORDER BY trigger_id, scheduled_instant, sequence FOR UPDATE"""
    return await fetch_rows(OpenRow, conn, sql, [id_array(trigger_ids)])


async def allow_retries(conn: Connection, trigger_id: str) -> None:
    """Let the schedule's attempts in flight be retried again, after a pause forbade it."""
    sql = "UPDATE open_run SET stop_cause = NULL WHERE trigger_id = %s AND stop_cause = 'paused'"
    await conn.execute(sql, [trigger_id])


async def any_to_watch(conn: Connection) -> bool:
    """Return whether any run is in flight, waits its turn or has a deadline."""
    sql = """SELECT EXISTS (SELECT FROM open_run WHERE deadline IS NOT NULL)
                 OR EXISTS (SELECT FROM open_run WHERE phase = 'blocked')
                 OR EXISTS (SELECT FROM open_run WHERE expires_at IS NOT NULL)"""
    return bool(await fetch_value(conn, sql))


async def with_expired_runs(conn: Connection, partitions: Collection[int], now: datetime) -> list[int]:
    sql = "SELECT DISTINCT partition_id FROM open_run WHERE partition_id = ANY(%s) AND deadline <= %s"
    return await fetch_column(conn, sql, [list(partitions), now])


async def take_expired(conn: Connection, partitions: Collection[int], now: datetime, limit: int) -> list[OpenRow]:
    sql = f"""SELECT {_COLUMNS} FROM open_run o WHERE partition_id = ANY(%s) AND deadline <= %s
               LIMIT %s FOR UPDATE SKIP LOCKED"""
    return await fetch_rows(OpenRow, conn, sql, [list(partitions), now, limit])


# A purged tenant alerts nobody. While a tenant's outbox is overflowing, its runs that never started go on waiting:
# their number is bounded, and that of their alerts would not be. A job that fell silent first becomes `unknown`.
_PAST_DEADLINE = """expires_at <= %(now)s AND (phase <> 'working' OR deadline >= expires_at)
    AND (started_at IS NOT NULL OR tenant_id NOT IN (SELECT tenant_id FROM outbox_overflow))
    AND tenant_id NOT IN (SELECT tenant_id FROM tenant WHERE deleted_at IS NOT NULL AND purged_at IS NULL)"""


async def with_runs_past_deadline(conn: Connection, partitions: Collection[int], now: datetime) -> list[int]:
    sql = f"""SELECT p.id FROM unnest(%(partitions)s::smallint[]) p(id)
               WHERE (SELECT true FROM open_run WHERE partition_id = p.id AND {_PAST_DEADLINE} LIMIT 1)"""
    return await fetch_column(conn, sql, {"partitions": list(partitions), "now": now})


async def take_past_deadline(conn: Connection, partitions: Collection[int], now: datetime, each: int) -> list[OpenRow]:
    """Lock up to `each` runs of every partition, so that one tenant's burst does not hold up the others' alerts."""
    sql = f"""SELECT found.* FROM unnest(%(partitions)s::smallint[]) p(id), LATERAL (
                SELECT {_COLUMNS} FROM open_run o WHERE partition_id = p.id AND {_PAST_DEADLINE}
                 ORDER BY expires_at LIMIT %(each)s FOR UPDATE SKIP LOCKED) found"""
    return await fetch_rows(OpenRow, conn, sql, {"partitions": list(partitions), "now": now, "each": each})


def _lanes_as_json(lanes: Mapping[Lane, tuple[datetime, int]]) -> str:
    return as_json(
        [
            {"p": p, "t": t, "l": target, "c": c, "since": since, "n": n}
            for (p, t, target, c), (since, n) in lanes.items()
        ]
    )


async def take_ready(conn: Connection, lanes: Mapping[Lane, tuple[datetime, int]], now: datetime) -> list[OpenRow]:
    """Lock ready runs. `lanes` gives, for each lane, the earliest `ready_at` to look at and how many to lock."""
    sql = f"""SELECT found.* FROM ROWS FROM ({_LANES}) line, LATERAL (
                SELECT {_COLUMNS} FROM open_run o WHERE {_IN_LANE} AND ready_at <= %s
                 ORDER BY ready_at, id LIMIT line.n FOR UPDATE SKIP LOCKED) found"""
    return await fetch_rows(OpenRow, conn, sql, [_lanes_as_json(lanes), now])


async def heads(conn: Connection, lanes: Mapping[Lane, datetime]) -> list[datetime | None]:
    """Return when the first run of each lane is ready, looking from the given time."""
    sql = f"""SELECT (SELECT ready_at FROM open_run WHERE {_IN_LANE} ORDER BY ready_at LIMIT 1)
                FROM ROWS FROM ({_LANES}) WITH ORDINALITY line ORDER BY ordinality"""
    return await fetch_column(conn, sql, [_lanes_as_json({lane: (since, 1) for lane, since in lanes.items()})])


async def all_heads(conn: Connection, partitions: Collection[int]) -> dict[Lane, datetime]:
    """Return when each lane's first run is ready. It costs one probe of the index for each lane."""
    first = (
        f"SELECT {_LANE}, ready_at FROM open_run WHERE ready_at IS NOT NULL AND {{}} ORDER BY {_LANE}, ready_at LIMIT 1"
    )
    following = (
        "partition_id = head.partition_id AND (tenant_id, lane, paced) > (head.tenant_id, head.lane, head.paced)"
    )
    sql = f"""WITH RECURSIVE head AS (
                SELECT found.* FROM unnest(%s::smallint[]) p(id), LATERAL ({first.format("partition_id = p.id")}) found
                UNION ALL SELECT found.* FROM head, LATERAL ({first.format(following)}) found)
              SELECT * FROM head"""
    return dict(head.entry() for head in await fetch_rows(_LaneHead, conn, sql, [list(partitions)]))


async def in_flight(conn: Connection, tenant_ids: Collection[str]) -> dict[str, int]:
    sql = """SELECT tenant_id, count(*) FROM open_run
              WHERE partition_id = ANY(%s) AND deadline IS NOT NULL AND tenant_id = ANY(%s) GROUP BY tenant_id"""
    return dict(await fetch_all(conn, sql, [list({partition_of(each) for each in tenant_ids}), list(tenant_ids)]))


async def sending(conn: Connection, tenant_ids: Collection[str], lane_ids: Collection[str]) -> dict[str, int]:
    """Count the attempts in flight for each of these tenants' target ids."""
    sql = """SELECT lane, count(*) FROM open_run
              WHERE partition_id = ANY(%s) AND deadline IS NOT NULL AND tenant_id = ANY(%s)
                AND phase = 'sending' AND lane = ANY(%s::uuid[]) GROUP BY lane"""
    partitions = list({partition_of(each) for each in tenant_ids})
    return dict(await fetch_all(conn, sql, [partitions, list(tenant_ids), id_array(lane_ids)]))


async def with_blocked_runs(conn: Connection, partitions: Collection[int]) -> list[str]:
    first = "SELECT trigger_id, partition_id FROM open_run WHERE phase = 'blocked' {} ORDER BY trigger_id LIMIT 1"
    sql = f"""WITH RECURSIVE head AS (
                ({first.format("")})
                UNION ALL SELECT found.* FROM head, LATERAL ({first.format("AND trigger_id > head.trigger_id")}) found)
              SELECT trigger_id FROM head WHERE partition_id = ANY(%s)"""
    return await fetch_column(conn, sql, [list(partitions)])


async def release_turns(conn: Connection, trigger_ids: Collection[str]) -> list[tuple[Lane, datetime]]:
    """Release the next blocked run of each schedule that has only blocked ones, and return where they wait."""
    released = await fetch_rows(
        _LaneHead,
        conn,
        f"""UPDATE open_run SET phase = 'ready', ready_at = due_at WHERE id = ANY(ARRAY(
              SELECT (SELECT id FROM open_run WHERE trigger_id = t.id AND phase = 'blocked' ORDER BY id LIMIT 1)
                FROM unnest(%s::uuid[]) t(id)
               WHERE (SELECT true FROM open_run WHERE trigger_id = t.id AND phase <> 'blocked' LIMIT 1) IS NULL
            )) AND ready_at IS NULL AND deadline IS NULL RETURNING {_LANE}, ready_at""",
        [id_array(trigger_ids)],
    )
    return [head.entry() for head in released]


_CHANGING = {
    "phase": "text",
    "ready_at": "timestamptz",
    "deadline": "timestamptz",
    "started_at": "timestamptz",
    "started_by": "text",
    "attempt_count": "int",
    "stop_cause": "text",
    "expires_at": "timestamptz",
}
_UPDATE = f"UPDATE open_run o SET {', '.join(f'{name} = new.{name}' for name in _CHANGING)} FROM new"
_DELETE = "DELETE FROM open_run o USING new"
_COUNT_ENDED = f", counted AS ({usage.counting('SELECT tenant_id, scheduled_instant, state, 1 FROM queued')})"


async def save_open(conn: Connection, runs: Sequence[Run]) -> None:
    """Store the changes to runs that stay open. This transaction must have locked them, and not yet written them."""
    await _write(conn, runs, _UPDATE, fires.CHANGING | _CHANGING)


async def save_ended(conn: Connection, runs: Sequence[Run]) -> None:
    """Store how locked runs ended, and take them off the queue."""
    await _write(conn, runs, _DELETE, fires.CHANGING, _COUNT_ENDED)


async def _write(
    conn: Connection, runs: Sequence[Run], queue_statement: str, columns: dict[str, str], also: str = ""
) -> None:
    """Change the runs' rows of both `open_run` and `fire`, in one statement for each day.

    The runs of a batch mostly change in the same way, so each distinct change is sent once, and a run only as the
    address of its locked row. That spares Python the encoding of each row's values, and Postgres their parsing.
    """
    days: dict[date, list[_LockedRun]] = {}
    for run in cast("Sequence[_LockedRun]", runs):
        days.setdefault(run.instant.date(), []).append(run)
    values_of = attrgetter(*columns)
    for day, changed in days.items():
        kinds: dict[tuple[Any, ...], int] = {}
        members = [{"at": run.ctid, "kind": kinds.setdefault(values_of(run), len(kinds))} for run in changed]
        changes = [dict(zip(columns, values, strict=True), kind=kind) for values, kind in kinds.items()]
        written = await fetch_value(
            conn,
            f"""WITH new AS MATERIALIZED (
                       SELECT * FROM json_to_recordset(%s) member(at tid, kind int)
                         JOIN json_to_recordset(%s) change(kind int, {fires.declared(columns)}) USING (kind)),
                     queued AS ({queue_statement} WHERE o.ctid = new.at
                                RETURNING o.tenant_id, o.trigger_id, o.scheduled_instant, o.sequence, new.*),
                     recorded AS ({fires.updating(day, "queued")}){also}
                SELECT count(*) FROM queued""",
            [as_json(members), as_json(changes)],
        )
        assert written == len(changed)
