"""Runs as the API shows them."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.api.context import instant_or_null, time_or_null
from scheduler.decisions.owed import is_dead_letter
from scheduler.ids import RunKey
from scheduler.storage.database import Connection
from scheduler.storage.listings import runs
from scheduler.storage.listings.runs import AttemptJson, OutcomeJson, RunDetails
from schemas.api.runs import AttemptView, OutcomeView, RunView
from schemas.errors import NotFound
from schemas.times import format_instant, format_local, format_time


async def run_views(conn: Connection, keys: Sequence[RunKey]) -> list[RunView]:
    return [_run(row) for row in await runs.load(conn, keys)]


async def run_view(conn: Connection, key: RunKey) -> RunView:
    for view in await run_views(conn, [key]):
        return view
    raise NotFound("there is no run with that id")


def _run(row: RunDetails) -> RunView:
    instant = row.scheduled_instant
    return RunView(
        id=row.key.run_id,
        schedule_id=row.trigger_id,
        schedule_name=row.name,
        schedule_version=row.number,
        scheduled_at=format_instant(instant),
        scheduled_local=format_local(instant, row.utc_offset_s),
        zone=row.zone,
        sequence=row.sequence,
        origin=row.origin,
        action=row.action,
        target=row.target_name,
        decided_at=format_time(row.decided_at),
        tzdata_version=row.tzdata_version,
        state=row.state,
        cause=row.cause,
        due_at=format_time(row.due_at or instant),
        started_at=time_or_null(row.started_at),
        finished_at=time_or_null(row.finished_at),
        missed_from=instant_or_null(instant if row.missed_through else None),
        missed_through=instant_or_null(row.missed_through),
        blocked_by=row.blocked_by,
        redrives=row.redrives,
        dead_letter=is_dead_letter(row.state, row.cause, dismissed=row.dismissed_at is not None),
        dismissed_at=time_or_null(row.dismissed_at),
        next_attempt_at=time_or_null(row.next_attempt_at),
        attempts=[_attempt(attempt) for attempt in row.attempts],
        outcome=_outcome(row.outcome) if row.outcome else None,
    )


def _attempt(attempt: AttemptJson) -> AttemptView:
    return AttemptView(
        n=attempt["n"],
        endpoint=attempt["endpoint"],
        dispatched_at=_time(attempt["dispatched_at"]),
        finished_at=_time(attempt["finished_at"]) if attempt["finished_at"] else None,
        transport_result=attempt["transport_result"],
        http_status=attempt["http_status"],
        error=attempt["error"],
    )


def _outcome(outcome: OutcomeJson) -> OutcomeView:
    reported_at, reported_by = _time(outcome["reported_at"]), outcome["reported_by"]
    return OutcomeView(state=outcome["state"], cause=outcome["cause"], reported_at=reported_at, reported_by=reported_by)


def _time(text: str) -> str:
    """Rewrite a time from Postgres's JSON in the API's form."""
    return format_time(datetime.fromisoformat(text))
