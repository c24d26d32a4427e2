"""What a sender is given, and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime

from scheduler.targets.credentials import Credentials
from scheduler.targets.delivery import NO_DELIVERY, Delivery
from schemas.vocabulary import HttpMethod, SlowdownCause, TransportResult

MAX_SLOWDOWN_S = 3600


@dataclass(frozen=True, slots=True)
class SendRequest:
    """One message to send, with its target's secrets decrypted."""

    message_id: str  # a run's id, or a challenge's
    tenant_id: str
    endpoint: str = field(repr=False)  # a URL, a topic or a command's name
    body: bytes | None = field(repr=False)  # None for a request without a body, or a record with a null value
    sent_at: datetime
    timeout_s: float
    secrets: tuple[str, ...] = field(default=(), repr=False)  # the newest first
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # the target's, and our own
    method: HttpMethod = "POST"
    content_type: str | None = "application/json"
    is_envelope: bool = True
    delivery: Delivery = NO_DELIVERY
    target_id: str = ""
    credentials: Credentials | None = None
    retry_statuses: tuple[int, ...] = ()
    report_token: str = field(default="", repr=False)  # if the envelope has one
    at_most_once: bool = False  # it must not arrive twice, even if that makes it fail


@dataclass(frozen=True, slots=True)
class SendResult:
    result: TransportResult
    http_status: int | None = None
    error: str | None = None  # one readable line, safe to store and to show the tenant
    retry_after_s: float | None = None
    # The addresses or the command that this process's allowlist lacks, if that is why nothing was sent.
    disallowed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    # How long all the target's runs should wait, and why.
    slowdown_s: float = field(default=0, compare=False)
    slowdown_cause: SlowdownCause = field(default="retry_after", compare=False)
    # The start of a failed answer. It may be stored only encrypted.
    response: str | None = field(default=None, compare=False, repr=False)


class Sender(ABC):
    @abstractmethod
    async def send(self, request: SendRequest) -> SendResult:
        """Send the message once. Return within the request's time-out, and report a failure instead of raising."""

    @abstractmethod
    async def close(self) -> None:
        """Close the sender's connections, and end what it is still running."""

    def awaits_token(self, target_id: str) -> bool:
        """Return whether attempts for the target have started, but cannot send their requests yet."""
        return False

    def timeout_for(self, endpoint: str, timeout_s: float) -> float:
        """Return how long an attempt may really take, given its target's time-out."""
        return timeout_s
