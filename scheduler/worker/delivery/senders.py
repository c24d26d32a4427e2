"""Making an attempt ready to send: its target's secrets, its body, its delivery and its report token."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions import events
from scheduler.decisions.run import Run
from scheduler.ids import new_id
from scheduler.key_ring import KeyRing
from scheduler.operations.target_secrets import ResolvedTarget, resolve
from scheduler.run_tokens import RunClaims, issue_token
from scheduler.storage.attempts import NewAttempt
from scheduler.storage.targets import Target
from scheduler.targets.delivery import CONTENT_TYPES, NO_DELIVERY, Delivery, delivery_from_json, payload_as_bytes
from scheduler.targets.registry import KINDS
from scheduler.targets.sender import Sender, SendRequest
from schemas.errors import DuecourseError

# After an attempt's time limit, its worker has this long to record the result before it counts as lost.
RECORD_WITHIN_S = 5
# Where each field of an envelope's `report` goes when there is no envelope.
_REPORT_HEADERS = {
    "url": "webhook-report-url",
    "heartbeat_url": "webhook-heartbeat-url",
    "token": "webhook-report-token",
}


class Unsendable(DuecourseError):
    """No attempt can deliver the run to its target as that is now."""


class PreparedAttempt(NamedTuple):
    attempt: NewAttempt
    sender: Sender
    request: SendRequest


@dataclass(frozen=True)
class Senders:
    """A worker's sender for each kind of target."""

    by_kind: Mapping[str, Sender]
    key_ring: KeyRing
    report_url: str

    def resolve(self, target: Target, now: datetime) -> ResolvedTarget:
        """Decrypt the target's secrets, and find its time-out on this worker."""
        timeout_s = self.by_kind[target.kind].timeout_for(target.endpoint, target.timeout_s)
        return resolve(self.key_ring, target, target.current, now)._replace(timeout_s=timeout_s)

    def open_delivery(self, run: Run, resolved: ResolvedTarget, encrypted: bytes) -> Delivery:
        """Decrypt a run's delivery. It was checked only for the kind that its target had when it was saved."""
        target, action = resolved.target, run.version.spec.action
        if target.kind != action:
            raise Unsendable(f"the run's delivery is for the kind {action}, and {target.name} is now {target.kind}")
        return delivery_from_json(self.key_ring.decrypt(target.tenant_id, encrypted))

    def prepare(
        self, run: Run, resolved: ResolvedTarget, fields: events.Data, payload: bytes, delivery: Delivery, now: datetime
    ) -> PreparedAttempt:
        """Start the run's next attempt, and return its row and its message."""
        target = resolved.target
        kind = KINDS[target.kind]
        run.begin_attempt(now + timedelta(seconds=resolved.timeout_s + RECORD_WITHIN_S))
        run_id, attempt_id = fields["run_id"], new_id()
        report = None
        if run.version.spec.completion == "reported" and kind.gets_report_token:
            report = {
                "url": f"{self.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/outcome",
                "heartbeat_url": f"{self.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/heartbeat",
                "token": issue_token(self.key_ring, RunClaims(target.tenant_id, run_id, attempt_id)),
            }
        if target.body == "envelope" and target.method != "GET":
            request = resolved.request(run_id, events.target_envelope(run, fields, payload, now, report), now)
            request = replace(request, report_token=report["token"]) if report else request
        else:
            request = _without_envelope(run, resolved, payload, report, now)
        if target.method != "POST" or target.content_type or delivery is not NO_DELIVERY:
            content_type = target.content_type or request.content_type
            request = replace(request, method=target.method, content_type=content_type, delivery=delivery)
        if run.version.spec.attempt_budget == 1:
            request = replace(request, at_most_once=True)
        attempt = NewAttempt(attempt_id, run, kind.public_endpoint(target.endpoint), attempt_id if report else None)
        return PreparedAttempt(attempt, self.by_kind[target.kind], request)

    async def close(self) -> None:
        for sender in self.by_kind.values():
            await sender.close()


def _without_envelope(
    run: Run, resolved: ResolvedTarget, payload: bytes, report: Mapping[str, str] | None, now: datetime
) -> SendRequest:
    """Return a request whose body is the payload's own bytes. A GET and a null payload have no body."""
    encoding = run.version.spec.payload_encoding
    body = None if resolved.target.method == "GET" else payload_as_bytes(payload, encoding)
    return replace(
        resolved.request(run.id, b"", now),
        body=body,
        content_type=None if body is None else CONTENT_TYPES[encoding],
        is_envelope=False,
        headers=(*resolved.headers, *((_REPORT_HEADERS[name], value) for name, value in (report or {}).items())),
    )
