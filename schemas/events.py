"""The events we publish: their types, the path that each takes, and the envelope."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum
from typing import Any, NamedTuple

from schemas.errors import DuecourseError
from schemas.json_bytes import compact_json
from schemas.times import format_time

# Well under Kafka's default limit of 1 MB: a record that the broker refuses would hold back its tenant's events.
MAX_ENVELOPE_BYTES = 512 * 1024
_ID_AND_TYPE_BYTES = 256


class EventType(StrEnum):
    CREATED = "schedule.created"
    UPDATED = "schedule.updated"
    DELETED = "schedule.deleted"
    PAUSED = "schedule.paused"
    RESUMED = "schedule.resumed"
    TRIGGERED = "schedule.triggered"
    RUN_FAILED = "schedule.run.failed"
    DISABLED_AUTO = "schedule.disabled_auto"
    RUN_STARTED = "schedule.run.started"
    RUN_SUCCEEDED = "schedule.run.succeeded"
    RUN_SKIPPED = "schedule.run.skipped"
    DELIVERY_EXHAUSTED = "schedule.delivery.exhausted"


class Path(Enum):
    """An outbox path's value is its `outbox.destination`."""

    OUTBOX = "events"
    OUTBOX_TO_DLQ = "dlq"
    BEST_EFFORT = "best_effort"


PATHS = {
    EventType.CREATED: Path.OUTBOX,
    EventType.UPDATED: Path.OUTBOX,
    EventType.DELETED: Path.OUTBOX,
    EventType.PAUSED: Path.OUTBOX,
    EventType.RESUMED: Path.OUTBOX,
    EventType.TRIGGERED: Path.OUTBOX,
    EventType.RUN_FAILED: Path.OUTBOX,
    EventType.DISABLED_AUTO: Path.OUTBOX,
    EventType.RUN_STARTED: Path.BEST_EFFORT,
    EventType.RUN_SUCCEEDED: Path.BEST_EFFORT,
    EventType.RUN_SKIPPED: Path.BEST_EFFORT,
    EventType.DELIVERY_EXHAUSTED: Path.OUTBOX_TO_DLQ,
}
_DESTINATIONS = {kind: path.value for kind, path in PATHS.items() if path is not Path.BEST_EFFORT}


class OversizedEvent(DuecourseError):
    """An envelope is too large to be published."""


def encode_envelope(event_id: str, kind: str, tenant_id: str, occurred_at: datetime, data: dict[str, Any]) -> bytes:
    body = compact_json(
        {
            "id": event_id,
            "type": kind,
            "version": 1,
            "source": "scheduler",
            "tenant_id": tenant_id,
            "occurred_at": format_time(occurred_at),
            "data": data,
        }
    )
    if len(body) > MAX_ENVELOPE_BYTES:
        raise OversizedEvent(f"a {kind} event of {len(body)} bytes is over the limit of {MAX_ENVELOPE_BYTES}")
    return body


def record_headers(envelope: bytes) -> list[tuple[str, str | bytes | None]]:
    """Return the Kafka headers for an encoded envelope: its `type`.

    Every release has written the id and then the type, so the type is the fourth string, and nothing is parsed.
    """
    return [("type", kind) for kind in envelope[:_ID_AND_TYPE_BYTES].split(b'"', 8)[7:8]]


class OutboxEvent(NamedTuple):
    tenant_id: str
    destination: str
    body: bytes


class BestEffortEvent(NamedTuple):
    tenant_id: str
    body: bytes
    # For an event that must not overtake its run's start: who sent that start, and when.
    follows: tuple[str | None, datetime] | None = None


@dataclass
class Publication:
    """The events of one transaction. The type alone chooses an event's path."""

    outbox: list[OutboxEvent] = field(default_factory=list)
    best_effort: list[BestEffortEvent] = field(default_factory=list)
    kinds: set[EventType] = field(default_factory=set)  # of all that were added, written already or not

    def add(
        self,
        event_id: str,
        kind: EventType,
        tenant_id: str,
        occurred_at: datetime,
        data: dict[str, Any],
        follows: tuple[str | None, datetime] | None = None,
    ) -> None:
        body = encode_envelope(event_id, kind, tenant_id, occurred_at, data)
        self.kinds.add(kind)
        if destination := _DESTINATIONS.get(kind):
            self.outbox.append(OutboxEvent(tenant_id, destination, body))
        else:
            self.best_effort.append(BestEffortEvent(tenant_id, body, follows))
