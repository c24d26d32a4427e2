"""Telling what a record is: one of our events, somebody else's, or unreadable."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError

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
    """None means that the record is not this group's business."""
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
    """Names fields and causes, and quotes no value."""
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


def _integer(digits: str) -> int:
    """Python refuses to read thousands of digits, and forty are as far out of every range."""
    return int(digits[:40])


_STRICT = json.JSONDecoder(parse_int=_integer)
_LENIENT = json.JSONDecoder(parse_int=_integer, strict=False)


def _read_envelope(value: bytes | None) -> tuple[dict[str, Any], str | None]:
    """What can be read of a value, which may be enough to tell its type, and what is wrong with it."""
    if value is None:
        return {}, "the record has no value"
    try:
        envelope = _STRICT.decode(value.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        return _salvage(value), f"not UTF-8: {error.reason} at byte {error.start}"
    except json.JSONDecodeError as error:
        return _salvage(value), f"not JSON: {error}"
    except RecursionError:
        return {}, "the JSON is nested too deeply"
    return (envelope, None) if isinstance(envelope, dict) else ({}, "not a JSON object")


def _salvage(value: bytes) -> dict[str, Any]:
    try:
        envelope = _LENIENT.decode(value.decode("utf-8-sig", errors="replace"))
    except (json.JSONDecodeError, RecursionError):
        return {}
    return envelope if isinstance(envelope, dict) else {}
