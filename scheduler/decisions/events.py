"""Builds the content of each event. `schemas.events` decides how it reaches Kafka."""

from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from scheduler.decisions.run import Run
from scheduler.decisions.spec import Version
from scheduler.ids import new_id
from schemas.events import EventType, Publication, encode_envelope
from schemas.schedule_fields import PUBLISHED_FIELDS
from schemas.times import format_instant, format_local, format_time

Data = dict[str, Any]

_published = itemgetter(*PUBLISHED_FIELDS)
_SHORT_NAMES = {kind: kind.rpartition(".")[2] for kind in EventType}


class Failure(NamedTuple):
    """Why a run failed, according to its last attempt or to the job's report."""

    http_status: int | None = None
    error: str | None = None


def run_event_id(run_id: str, kind: EventType, redrives: int) -> str:
    """Return an id that depends only on the run, so consumers can drop repeats even after a database restore."""
    return f"{run_id}-{_SHORT_NAMES[kind]}-{redrives}"


def schedule_event(events: Publication, kind: EventType, version: Version, now: datetime, **more: Any) -> None:
    events.add(new_id(), kind, version.tenant_id, now, _identity(version) | more)


def _identity(version: Version) -> Data:
    return {"schedule_id": version.trigger_id, "schedule_name": version.name, "schedule_version": version.number}


def definition_event(events: Publication, kind: EventType, version: Version, now: datetime, actor: str) -> None:
    """Add an event that carries the definition's `PUBLISHED_FIELDS`, and no others."""
    data = _identity(version)
    data["actor"], data["action"] = actor, version.spec.action
    data.update(zip(PUBLISHED_FIELDS, _published(version.to_json()), strict=True))
    events.add(new_id(), kind, version.tenant_id, now, data)


def run_fields(run: Run) -> Data:
    """Return the fields that every event about this run has."""
    version = run.version
    return {
        "schedule_id": version.trigger_id,
        "schedule_name": version.name,
        "schedule_version": version.number,
        "run_id": run.id,
        "scheduled_at": format_instant(run.instant),
        "scheduled_local": format_local(run.instant, run.utc_offset_s),
        "moved_from": run.moved_from and format_instant(run.moved_from),
        "zone": version.spec.zone,
        "sequence": run.sequence,
        "origin": run.origin,
        "action": version.spec.action,
    }


def _end_fields(run: Run, fields: Data, now: datetime) -> Data:
    return {
        **fields,
        "state": run.state,
        "cause": run.cause,
        "attempts": run.attempt_count,
        "due_at": format_time(run.due_at),
        "started_at": format_time(run.started_at) if run.started_at else None,
        "finished_at": format_time(now),
    }


def _add(events: Publication, kind: EventType, run: Run, now: datetime, data: Data, *, follows: bool = False) -> None:
    start = (run.started_by, run.started_at) if follows and run.started_at else None
    events.add(run_event_id(data["run_id"], kind, run.redrives), kind, run.version.tenant_id, now, data, start)


def _with_payload(run: Run, fields: Data, payload: bytes) -> Data:
    data = {**fields, "payload": orjson.Fragment(payload)}
    if (encoding := run.version.spec.payload_encoding) != "json":
        data["payload_encoding"] = encoding
    return data


def triggered(events: Publication, run: Run, fields: Data, payload: bytes, now: datetime) -> None:
    _add(events, EventType.TRIGGERED, run, now, _with_payload(run, fields, payload))


def target_envelope(run: Run, fields: Data, payload: bytes, now: datetime, report: Data | None) -> bytes:
    """Return the body that an attempt sends to the run's target."""
    data = _with_payload(run, fields, payload)
    data["attempt"] = run.attempt_count
    if report:
        data["report"] = report
    event_id = run_event_id(fields["run_id"], EventType.TRIGGERED, run.redrives)
    return encode_envelope(event_id, EventType.TRIGGERED, run.version.tenant_id, now, data)


def started(events: Publication, run: Run, fields: Data, now: datetime) -> None:
    _add(events, EventType.RUN_STARTED, run, now, fields)


def delivered_at_once(events: Publication, run: Run, payload: bytes, now: datetime) -> None:
    """Add all three events of an `event` run that starts and succeeds in one transaction."""
    fields = run_fields(run)
    triggered(events, run, fields, payload, now)
    started(events, run, fields, now)
    _add(events, EventType.RUN_SUCCEEDED, run, now, _end_fields(run, fields, now))


def succeeded(events: Publication, run: Run, now: datetime) -> None:
    _add(events, EventType.RUN_SUCCEEDED, run, now, _end_fields(run, run_fields(run), now), follows=True)


def skipped(events: Publication, run: Run, now: datetime) -> None:
    """Add the event for a run that was skipped or cancelled."""
    data = _end_fields(run, run_fields(run), now) | {
        "missed_from": format_instant(run.instant) if run.missed_through else None,
        "missed_through": format_instant(run.missed_through) if run.missed_through else None,
        "blocked_by": run.blocked_by,
    }
    _add(events, EventType.RUN_SKIPPED, run, now, data)


def failed(events: Publication, run: Run, failure: Failure, consecutive_failures: int, now: datetime) -> None:
    data = _end_fields(run, run_fields(run), now) | {"target": run.version.spec.target_name, **failure._asdict()}
    _add(events, EventType.RUN_FAILED, run, now, data | _alert_fields(run, consecutive_failures))
    if run.is_dead_letter:
        _add(events, EventType.DELIVERY_EXHAUSTED, run, now, data)


def _alert_fields(run: Run, consecutive_failures: int) -> Data:
    return {
        "consecutive_failures": consecutive_failures,
        "dead_letter": run.is_dead_letter,
        "labels": orjson.loads(run.version.labels),
        "missed_through": run.missed_through and format_instant(run.missed_through),
    }
