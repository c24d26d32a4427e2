"""Runs as the API shows them."""

from collections.abc import Sequence
from datetime import datetime

from scheduler.api.context import RequestContext, instant_or_null, time_or_null
from scheduler.api.run_waits import why_they_wait
from scheduler.decisions.owed import is_dead_letter
from scheduler.ids import RunKey
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.storage.database import Connection
from scheduler.storage.listings import runs
from scheduler.storage.listings.runs import AttemptJson, OutcomeJson, RunDetails
from schemas.api.runs import AttemptView, OutcomeView, RunView
from schemas.errors import NotFound
from schemas.times import format_instant, format_local, format_time


async def run_views(conn: Connection, keys: Sequence[RunKey], reader: RequestContext | None = None) -> list[RunView]:
    """Return the runs. Only a `reader` is shown failed answers, because a write's response may be stored for replay."""
    rows = await runs.load(conn, keys)
    # An answer can echo the URL's path, which a read key may not see.
    key_ring = reader.resources.key_ring if reader and reader.caller.scope == "write" else None
    waits = await why_they_wait(conn, reader, rows) if reader else {}
    return [_run(row, key_ring, waits.get(row.key)) for row in rows]


async def run_view(conn: Connection, key: RunKey, reader: RequestContext | None = None) -> RunView:
    for view in await run_views(conn, [key], reader):
        return view
    raise NotFound("there is no run with that id")


def _run(row: RunDetails, key_ring: KeyRing | None, waits_for: str | None) -> RunView:
    instant = row.scheduled_instant
    return RunView(
        id=row.key.run_id,
        schedule_id=row.trigger_id,
        schedule_name=row.name,
        schedule_version=row.number,
        scheduled_at=format_instant(instant),
        scheduled_local=format_local(instant, row.utc_offset_s),
        moved_from=instant_or_null(row.moved_from),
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
        dead_letter=is_dead_letter(
            row.state, row.cause, delivered=bool(row.delivered_at), dismissed=bool(row.dismissed_at)
        ),
        dismissed_at=time_or_null(row.dismissed_at),
        next_attempt_at=time_or_null(row.ready_at if row.attempt_count else None),
        waits_for=waits_for,
        attempts=[_attempt(attempt, row.tenant_id, key_ring) for attempt in row.attempts],
        outcome=_outcome(row.outcome) if row.outcome else None,
    )


def _attempt(attempt: AttemptJson, tenant_id: str, key_ring: KeyRing | None) -> AttemptView:
    return AttemptView(
        n=attempt["n"],
        endpoint=attempt["endpoint"],
        dispatched_at=_time(attempt["dispatched_at"]),
        finished_at=_time(attempt["finished_at"]) if attempt["finished_at"] else None,
        transport_result=attempt["transport_result"],
        http_status=attempt["http_status"],
        error=attempt["error"],
        response=_response(key_ring, tenant_id, attempt["response"]) if key_ring and attempt["response"] else None,
    )


def _response(key_ring: KeyRing, tenant_id: str, encrypted: str) -> str:
    try:
        return key_ring.decrypt(tenant_id, bytes.fromhex(encrypted)).decode()
    except Undecryptable as error:
        return f"[cannot be read: {error}]"


def _outcome(outcome: OutcomeJson) -> OutcomeView:
    reported_at, reported_by = _time(outcome["reported_at"]), outcome["reported_by"]
    return OutcomeView(state=outcome["state"], cause=outcome["cause"], reported_at=reported_at, reported_by=reported_by)


def _time(text: str) -> str:
    """Rewrite a time from Postgres's JSON in the API's form."""
    return format_time(datetime.fromisoformat(text))
