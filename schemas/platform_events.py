"""The events that we consume from `platform-events`."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from schemas.api.base import LATEST, Name
from schemas.vocabulary import MAX_ADMIN_EMAILS, Verdict

MAX_REASON_CHARACTERS = 4096
MAX_EMAIL_CHARACTERS = 320

Kind = Literal["provisioned", "activated", "suspended", "deleted", "entitlements", "verdict"]


@dataclass(frozen=True)
class PlatformTypes:
    """What the platform calls each kind of event."""

    provisioned: str = "tenant.provisioned"
    activated: str = "tenant.activated"
    suspended: str = "tenant.suspended"
    deleted: str = "tenant.deleted"
    entitlements: str = "tenant.entitlements.updated"
    verdict: str = "tenant.quota.verdict"

    def kinds(self) -> dict[str, Kind]:
        """The kind of each type name."""
        return {getattr(self, kind): kind for kind in MODELS}


class PreciseTime(NamedTuple):
    """A `datetime` ends at microseconds; `nanos` is the three digits after them."""

    time: datetime
    nanos: int


_TIME_PATTERN = r"^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(?:\.(\d{1,9}))?(?:[Zz]|[+-]\d\d:\d\d)$"
_TIME = re.compile(_TIME_PATTERN, re.ASCII)
# An unset time is the year 1 in Go, and 1970 in most other languages.
_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)


def parse_precise_time(text: object) -> PreciseTime:
    match = _TIME.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise ValueError("must be an RFC 3339 time with an offset and at most nine decimals")
    time = datetime.fromisoformat(match[0].upper())
    if time < _EARLIEST:
        raise ValueError("is a zero time (before 1971)")
    if time >= LATEST:
        raise ValueError("is too far in the future")
    decimals = (match[1] or "").ljust(9, "0")
    return PreciseTime(time.astimezone(UTC), int(decimals[6:]))


def _storable(text: str) -> str:
    if "\x00" in text:
        raise ValueError("must not contain a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("must not contain half of a surrogate pair") from None
    return text


def _shortened(reason: str) -> str:
    return reason[:MAX_REASON_CHARACTERS]


OccurredAt = Annotated[
    PreciseTime,
    PlainValidator(parse_precise_time),
    WithJsonSchema({"type": "string", "format": "date-time", "pattern": _TIME_PATTERN}),
]
Count = Annotated[int, Field(ge=0, le=2**63 - 1)]
Email = Annotated[str, Field(max_length=MAX_EMAIL_CHARACTERS), AfterValidator(_storable)]
Reason = Annotated[str, AfterValidator(_storable), AfterValidator(_shortened)]
_DATA = AliasChoices("data", "payload")


class _Consumed(BaseModel):
    model_config = ConfigDict(extra="ignore", strict=True)


class StatusData(_Consumed):
    admin_emails: list[Email] | None = Field(
        None, max_length=MAX_ADMIN_EMAILS, description="Left out or null: unchanged. An empty list: nobody."
    )
    reason: Reason | None = None


class Limits(_Consumed):
    """A limit that is left out is the operator's for this tenant. Null means no limit, and 0 means none."""

    quota_triggers: Count | None = None
    quota_dispatch_per_s: Count | None = None
    quota_inflight: Count | None = None
    catchup_rate_pct: Annotated[int, Field(ge=0, le=100)] | None = None


class EntitlementData(_Consumed):
    entitlement_version: Count
    enabled: bool
    limits: Limits | None = None


class VerdictData(_Consumed):
    entitlement_version: Count
    verdict: Verdict
    reason: Reason | None = None


class PlatformEvent(_Consumed):
    tenant_id: Name
    occurred_at: OccurredAt


class StatusEvent(PlatformEvent):
    """The tenant is now active, suspended or deleted. The latest `occurred_at` holds."""

    data: StatusData | None = Field(None, validation_alias=_DATA)


class EntitlementEvent(PlatformEvent):
    """A whole snapshot of the tenant's entitlement. The highest `entitlement_version` holds."""

    data: EntitlementData = Field(validation_alias=_DATA)


class VerdictEvent(PlatformEvent):
    """Whether the tenant is within its quota. The highest version holds, and then the latest `occurred_at`."""

    data: VerdictData = Field(validation_alias=_DATA)


MODELS: Mapping[Kind, type[StatusEvent | EntitlementEvent | VerdictEvent]] = {
    "provisioned": StatusEvent,
    "activated": StatusEvent,
    "suspended": StatusEvent,
    "deleted": StatusEvent,
    "entitlements": EntitlementEvent,
    "verdict": VerdictEvent,
}


def json_schema() -> dict[str, Any]:
    """The JSON Schema of the events that we consume, under their default type names."""
    names = asdict(PlatformTypes())
    definitions: dict[str, Any] = {}
    models = list(dict.fromkeys(MODELS.values()))
    for model in models:
        schema = model.model_json_schema()
        definitions |= schema.pop("$defs")
        definitions[model.__name__] = _with_envelope(schema, [names[kind] for kind in MODELS if MODELS[kind] is model])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "platform-events",
        "description": "The events that Duecourse consumes. It ignores other types and unknown fields.",
        "oneOf": [{"$ref": f"#/$defs/{model.__name__}"} for model in models],
        "$defs": definitions,
    }


def _with_envelope(schema: dict[str, Any], types: list[str]) -> dict[str, Any]:
    """Adds what the models leave out: the type, the id, and the second names of two fields."""
    event_id = {"description": "The producer's id for the event. Repeats are harmless with or without it."}
    schema["properties"] = {
        "id": event_id,
        "event_id": event_id,
        "type": {"enum": types},
        **schema["properties"],
        "payload": schema["properties"]["data"],
    }
    if "data" in schema["required"]:
        schema["anyOf"] = [{"required": ["data"]}, {"required": ["payload"]}]
    schema["required"] = ["type", "tenant_id", "occurred_at"]
    return schema
