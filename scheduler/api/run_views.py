"""Runs as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from scheduler.api.context import instant_or_null, time_or_null
from scheduler.decisions.owed import is_dead_letter
from scheduler.ids import RunKey, run_id
from scheduler.storage.database import Connection
from scheduler.storage.listings import runs
from schemas.errors import NotFound
from schemas.times import format_instant, format_local, format_time

_Json = dict[str, Any]


async def run_views(conn: Connection, keys: Sequence[RunKey]) -> list[_Json]:
    return [_run(row) for row in await runs.load(conn, keys)]


async def run_view(conn: Connection, key: RunKey) -> _Json:
    for view in await run_views(conn, [key]):
        return view
    raise NotFound("there is no run with that id")


def _run(row: _Json) -> _Json:
    instant = row["scheduled_instant"]
    missed = row["missed_through"] is not None
    return {
        "id": run_id(row["trigger_id"], instant, row["sequence"]),
        "schedule_id": row["trigger_id"],
        "schedule_name": row["name"],
        "schedule_version": row["number"],
        "scheduled_at": format_instant(instant),
        "scheduled_local": format_local(instant, row["utc_offset_s"]),
        "zone": row["zone"],
        "sequence": row["sequence"],
        "origin": row["origin"],
        "action": row["action"],
        "target": row["target_name"],
        "decided_at": format_time(row["decided_at"]),
        "tzdata_version": row["tzdata_version"],
        "state": row["state"],
        "cause": row["cause"],
        "due_at": format_time(row["due_at"] or instant),
        "started_at": time_or_null(row["started_at"]),
        "finished_at": time_or_null(row["finished_at"]),
        "missed_from": instant_or_null(instant if missed else None),
        "missed_through": instant_or_null((row["missed_through"] or instant) if missed else None),
        "blocked_by": row["blocked_by"],
        "redrives": row["redrives"],
        "dead_letter": is_dead_letter(row["state"], row["cause"], dismissed=row["dismissed_at"] is not None),
        "dismissed_at": time_or_null(row["dismissed_at"]),
        "next_attempt_at": time_or_null(row["ready_at"]),
        "attempts": [_with_times(attempt, "dispatched_at", "finished_at") for attempt in row["attempts"]],
        "outcome": row["outcome"] and _with_times(row["outcome"], "reported_at"),
    }


def _with_times(value: _Json, *names: str) -> _Json:
    """Rewrites the times that Postgres put into JSON in our own form."""
    return value | {name: format_time(datetime.fromisoformat(value[name])) for name in names if value[name]}
