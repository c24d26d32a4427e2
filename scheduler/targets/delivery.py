"""What a sender is given, and what it answers."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from schemas.vocabulary import TransportResult


@dataclass(frozen=True, slots=True)
class Delivery:
    """One attempt, with its target's secrets in the clear."""

    message_id: str  # the run's id
    tenant_id: str
    endpoint: str = field(repr=False)  # a URL, a topic or a command's name
    body: bytes = field(repr=False)
    sent_at: datetime
    timeout_s: float
    secrets: tuple[str, ...] = field(default=(), repr=False)  # the newest first
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Receipt:
    result: TransportResult
    http_status: int | None = None
    error: str | None = None  # one readable line, safe to store and to show the tenant
    retry_after_s: float | None = None


class Sender(Protocol):
    async def send(self, delivery: Delivery) -> Receipt:
        """Never raises, and returns within the delivery's time limit."""

    async def close(self) -> None: ...
