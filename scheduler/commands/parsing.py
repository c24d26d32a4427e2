"""Reading a record as a command, and wording a rejection so that it quotes nothing of a payload."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

from scheduler.commands.backlog import Record
from scheduler.operations.json_limits import parse_json, parse_json_with_any_text
from scheduler.operations.validation import validated
from scheduler.recurrence.effort import checkpoint
from scheduler.storage.rejected_commands import RejectedCommand
from schemas.commands import ID_PATTERN, MODELS, Command
from schemas.errors import DuecourseError, InvalidInput, NotFound
from schemas.free_text import storable
from schemas.json_text import MalformedJson, load_json
from schemas.vocabulary import NAME_PATTERN

MAX_RECORD_BYTES = 2**20
MAX_AHEAD = timedelta(hours=24)
_IDENTIFIED_UP_TO_BYTES = 4 * MAX_RECORD_BYTES
_MAX_FAULTS = 10
_MAX_CAUSE_LENGTH = 1000
_NAME = re.compile(NAME_PATTERN)
_ID = re.compile(ID_PATTERN)
_INSIDE_PAYLOAD = re.compile(r"(?<=\bpayload)[.\[].*", re.DOTALL)
_REPEATED_KEY = re.compile(r"the duplicate key .*", re.DOTALL)


def tenant_of(key: bytes | None, value: bytes | None) -> str:
    """Return the tenant id in a record's key or, if it has none, in its envelope. Return "" if that is no id."""
    named = key.decode(errors="replace") if key else _whatever_is_readable(value).get("tenant_id")
    return _matching(_NAME, named) or ""


def parse_record(record: Record) -> Command | RejectedCommand:
    try:
        command = _command(record)
    except InvalidInput as error:
        envelope = _whatever_is_readable(record.value)
        data = envelope.get("data")
        code, cause = _words(error)
        return RejectedCommand(
            tenant_id=_matching(_NAME, envelope.get("tenant_id")) or record.key or None,
            command_id=_matching(_ID, envelope.get("id")),
            type=_matching(_NAME, envelope.get("type")),
            schedule_name=_matching(_NAME, data.get("name")) if isinstance(data, dict) else None,
            code=code,
            cause=cause,
            partition=record.partition,
            offset=record.offset,
        )
    if command.occurred_at > record.fetched_at + MAX_AHEAD:
        return refusal(record, command, InvalidInput("occurred_at", "is more than 24 hours in the future"), prefix="")
    return command


def refusal(record: Record, command: Command, error: DuecourseError, *, prefix: str = "data.") -> RejectedCommand:
    """Return the rejection of a well-formed command. `prefix` leads to the fields that the error names."""
    code, cause = _words(error, prefix)
    name = getattr(command.data, "name", None)
    return RejectedCommand(
        record.key, command.id, command.type, name, code, cause, record.partition, record.offset, command.occurred_at
    )


def _command(record: Record) -> Command:
    envelope = _json(record.value)
    if not isinstance(envelope, dict):
        raise MalformedJson("must be a JSON object")
    kind = envelope.get("type")
    if not isinstance(kind, str) or kind not in MODELS:
        raise InvalidInput("type", f"must be one of {', '.join(MODELS)}")
    command: Command = validated(MODELS[kind], envelope)
    if command.tenant_id != record.key:
        raise InvalidInput("key", "the record's key must be its tenant_id, which keeps the tenant's commands in order")
    return command


def _json(value: bytes | None) -> Any:
    if value is None:
        raise MalformedJson("is missing; a tombstone deletes nothing, so send schedule.delete")
    if len(value) > MAX_RECORD_BYTES:
        raise InvalidInput("body", f"is {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES // 2**20} MiB")
    try:
        return parse_json(value)
    except InvalidInput:
        if _whatever_is_readable(value).get("type") != "run.report":
            raise
    return parse_json_with_any_text(value)  # As over HTTP, a job's account of its failure is cleaned, not refused.


def _whatever_is_readable(value: bytes | None) -> dict[str, Any]:
    if value is not None and len(value) <= _IDENTIFIED_UP_TO_BYTES:
        with suppress(MalformedJson):
            envelope = load_json(value, exact=False, lenient=True, checkpoint=checkpoint)
            return envelope if isinstance(envelope, dict) else {}
    return {}


def _matching(pattern: re.Pattern[str], value: Any) -> str | None:
    return value if isinstance(value, str) and pattern.fullmatch(value) else None


def _words(error: DuecourseError, prefix: str = "") -> tuple[str, str]:
    """Return the error's code and its cause, without the names of a payload's members."""
    if isinstance(error, InvalidInput):
        code = "unreadable" if isinstance(error, MalformedJson) else "invalid"
        cause = "; ".join(
            f"{'value' if field == 'body' else prefix + _INSIDE_PAYLOAD.sub('', field)}: "
            + _REPEATED_KEY.sub("a duplicate key", why)
            for field, why in error.faults[:_MAX_FAULTS]
        )
    else:
        code, cause = error.cause or ("not_found" if isinstance(error, NotFound) else "refused"), str(error)
    return code, storable(cause, _MAX_CAUSE_LENGTH)
