"""Parsing a Kafka record into a platform event, or rejecting it with a reason."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError

from schemas.json_text import MalformedJson, load_json
from schemas.platform_events import MODELS, EntitlementEvent, Kind, StatusEvent, VerdictEvent
from streams.groups import Group
from streams.offsets import Record

# An event from the future would outrank every true one until its time came.
MAX_AHEAD = timedelta(hours=24)
MAX_FAULTS_NAMED = 5


class Accepted(NamedTuple):
    record: Record
    kind: Kind
    event: StatusEvent | EntitlementEvent | VerdictEvent


class Rejected(NamedTuple):
    record: Record
    reason: str


def parse_record(record: Record, group: Group, kinds: Mapping[str, Kind], now: datetime) -> Accepted | Rejected | None:
    """Accept or reject a record. Return None if this consumer group does not handle its type."""
    envelope, fault = _read_envelope(record.value)
    type_name = envelope.get("type")
    if not isinstance(type_name, str) or not type_name:
        return Rejected(record, fault or "type: must be a non-empty string") if group.keeps_typeless else None
    kind = kinds.get(type_name)
    if kind is None or kind not in group.kinds:
        return None
    if fault:
        return Rejected(record, fault)
    try:
        event = MODELS[kind].model_validate(envelope)
    except ValidationError as error:
        return Rejected(record, describe_faults(error))
    if _is_far_ahead(event.occurred_at.time, record, now):
        return Rejected(record, "occurred_at: is more than 24 hours in the future")
    return Accepted(record, kind, event)


def describe_faults(error: ValidationError) -> str:
    """Return the invalid fields and their causes, without quoting any value."""
    faults = error.errors(include_input=False, include_url=False)[:MAX_FAULTS_NAMED]
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}" for fault in faults
    )


def _is_far_ahead(time: datetime, record: Record, now: datetime) -> bool:
    published = now.timestamp()
    # Judged by the record's own time too, so that a replay does not accept what was once refused.
    if record.timestamp_ms is not None and record.timestamp_ms > 0:
        published = min(published, record.timestamp_ms / 1000)
    return time.timestamp() - published > MAX_AHEAD.total_seconds()


def _read_envelope(value: bytes | None) -> tuple[dict[str, Any], str | None]:
    """Return the record's JSON object and its fault, if any. A faulty object may still show the event's type."""
    if value is None:
        return {}, "the record has no value"
    envelope, fault = {}, None
    try:
        envelope = load_json(value, exact=False)
    except MalformedJson as error:
        fault = f"the value {error.problem}"
        with suppress(MalformedJson):
            envelope = load_json(value, exact=False, lenient=True)
    return (envelope, fault) if isinstance(envelope, dict) else ({}, fault or "the value is not a JSON object")
