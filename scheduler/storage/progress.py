"""Storing what became of open runs: one statement changes their rows of both `open_run` and `fire`.

The runs of a batch mostly change in the same way, so each distinct change is sent once, and a run only as the address
of its locked row. That spares Python the encoding of each row's values, and Postgres their parsing.
"""

from collections.abc import Sequence
from datetime import date
from operator import attrgetter
from typing import Any

from scheduler.decisions.run import Run
from scheduler.storage import fires
from scheduler.storage.database import Connection, as_json, fetch_value

_OF_QUEUE = {
    "phase": "text",
    "ready_at": "timestamptz",
    "deadline": "timestamptz",
    "started_at": "timestamptz",
    "started_by": "text",
    "attempt_count": "int",
    "stop_cause": "text",
}
_KEEP = f"UPDATE open_run o SET {', '.join(f'{name} = new.{name}' for name in _OF_QUEUE)} FROM new"
_REMOVE = "DELETE FROM open_run o USING new"


async def save_open(conn: Connection, runs: Sequence[Run]) -> None:
    """For rows that this transaction has locked and not yet written."""
    await _write(conn, runs, _KEEP, fires.CHANGING | _OF_QUEUE)


async def save_ended(conn: Connection, runs: Sequence[Run]) -> None:
    """Also takes them off the queue."""
    await _write(conn, runs, _REMOVE, fires.CHANGING)


async def _write(conn: Connection, runs: Sequence[Run], of_queue: str, columns: dict[str, str]) -> None:
    days: dict[date, list[Run]] = {}
    for run in runs:
        days.setdefault(run.instant.date(), []).append(run)
    values_of = attrgetter(*columns)
    for day, changed in days.items():
        kinds: dict[tuple[Any, ...], int] = {}
        members = [{"at": run.row, "kind": kinds.setdefault(values_of(run), len(kinds))} for run in changed]
        changes = [dict(zip(columns, values, strict=True), kind=kind) for values, kind in kinds.items()]
        written = await fetch_value(
            conn,
            f"""WITH new AS MATERIALIZED (
                       SELECT * FROM json_to_recordset(%s) member(at tid, kind int)
                         JOIN json_to_recordset(%s) change(kind int, {fires.declared(columns)}) USING (kind)),
                     queued AS ({of_queue} WHERE o.ctid = new.at
                                RETURNING o.tenant_id, o.trigger_id, o.scheduled_instant, o.sequence, new.*),
                     recorded AS ({fires.updating(day, "queued")})
                SELECT count(*) FROM queued""",
            [as_json(members), as_json(changes)],
        )
        assert written == len(changed)
