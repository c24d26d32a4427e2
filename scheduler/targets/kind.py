"""Everything in which one kind of target differs from another."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Literal

from scheduler.targets.delivery import Delivery
from scheduler.targets.sender import Sender
from schemas.errors import InvalidInput
from schemas.kafka import Topics
from schemas.vocabulary import BodyFormat, TargetKind

if TYPE_CHECKING:  # The CLI reads the kinds, and must start without pydantic.
    from scheduler.settings import Settings

_BYTES_PER_SLOT = 32 * 1024


class Kind(ABC):
    name: TargetKind

    # A webhook's endpoint is a URL, which is stored encrypted. It has headers and a signing secret, and it gets runs
    # once it has answered a challenge. Any other target is verified as soon as it is saved.
    is_webhook = False
    # For a kind that is not a webhook: what the operator must have granted the tenant, under the endpoint's name.
    grant: Literal["topic", "command"] | None = None

    bodies: tuple[BodyFormat, ...] = ("envelope", "payload")
    delivery_fields: tuple[str, ...] = ()  # those that a schedule's `delivery` may have

    default_timeout_s: float = 10
    max_timeout_s: float = 60

    gets_report_token = False  # only where nobody but the receiver can read the message
    waits_for_job = False  # the attempt lasts until the job itself has finished
    stopped_by_cancel = False  # cancelling the run aborts its attempt

    # The field of `Settings` that lists what one process may call, if processes can differ in that.
    allowlist_setting: str | None = None

    def validate(self, endpoint: str, headers: Mapping[str, str], own_topics: Topics) -> None:
        """Raise `InvalidInput` if no target of this kind may have this endpoint and these headers."""
        if headers:
            raise InvalidInput("headers", "only an http target has headers")

    def check_delivery(self, delivery: Delivery, endpoint: str, own_headers: Collection[str]) -> None:
        """Raise `InvalidInput` if a schedule may not have this delivery, given its target's endpoint and headers."""
        for field in delivery.given:
            if field not in self.delivery_fields:
                raise InvalidInput(f"delivery.{field}", f"is not for a target of the kind {self.name}")

    def public_endpoint(self, endpoint: str) -> str:
        """Return the part of the endpoint that may be logged, audited and shown to a read key."""
        return endpoint

    def slots(self, payload_bytes: int) -> int:
        """Return how many of a worker's slots one attempt takes. A large payload takes several, to bound memory."""
        return 1 + payload_bytes // _BYTES_PER_SLOT

    def entries_that_allow(self, disallowed: Collection[str], allowlist: Collection[str]) -> frozenset[str]:
        """Return the entries of an allowlist that would allow something in `SendResult.disallowed`."""
        return frozenset(disallowed).intersection(allowlist)

    @abstractmethod
    def new_sender(self, settings: "Settings") -> Sender:
        """Return a sender. Import its client here, so that processes that send nothing do not load it."""
