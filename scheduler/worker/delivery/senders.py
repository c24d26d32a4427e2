"""Making an attempt ready to send: its target's secrets, its envelope and its report token."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions import events
from scheduler.decisions.run import Run
from scheduler.ids import new_id
from scheduler.key_ring import KeyRing
from scheduler.run_tokens import RunClaims, issue_token
from scheduler.settings import ExecCommand
from scheduler.storage.attempts import NewAttempt
from scheduler.storage.targets import Target
from scheduler.target_secrets import open_headers, open_url, origin_of, overlapping_secrets
from scheduler.targets.delivery import Delivery, Sender
from schemas.vocabulary import TargetKind

# After an attempt's time limit, its worker has this long to record the result before it counts as lost.
RECORD_WITHIN_S = 5


@dataclass(frozen=True)
class Senders:
    """This worker's means of reaching targets."""

    senders: Mapping[TargetKind, Sender]
    commands: Mapping[str, ExecCommand]
    key_ring: KeyRing
    report_url: str

    def route(self, target: Target, now: datetime) -> "ResolvedTarget":
        ring, tenant_id = self.key_ring, target.tenant_id
        previous = overlapping_secrets(ring, tenant_id, target.previous_secrets, target.previous_secrets_until, now)
        secrets = (ring.decrypt(tenant_id, target.secret).decode(), *previous) if target.secret else ()
        headers = open_headers(ring, tenant_id, target.headers)
        endpoint = open_url(ring, tenant_id, target.endpoint, target.url)
        command = self.commands.get(target.endpoint) if target.kind == "exec" else None
        timeout_s = min(target.timeout_s, command.timeout_s) if command else target.timeout_s
        return ResolvedTarget(self, target, endpoint, timeout_s, secrets, tuple(headers.items()))


class ResolvedTarget(NamedTuple):
    senders: Senders
    target: Target
    endpoint: str  # with a URL's path and query, so it is never recorded
    timeout_s: float
    secrets: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]


class PreparedAttempt(NamedTuple):
    attempt: NewAttempt
    sender: Sender
    delivery: Delivery


def prepare(run: Run, route: ResolvedTarget, fields: events.Data, payload: bytes, now: datetime) -> PreparedAttempt:
    """Also marks the run as being sent."""
    senders, target = route.senders, route.target
    run.attempt_count += 1
    run.state, run.phase, run.ready_at = "running", "sending", None
    run.deadline = now + timedelta(seconds=route.timeout_s + RECORD_WITHIN_S)
    run_id, attempt_id = fields["run_id"], new_id()
    report = None
    if run.version.spec.completion == "reported" and target.kind != "queue":  # a token never goes to Kafka
        report = {
            "url": f"{senders.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/outcome",
            "heartbeat_url": f"{senders.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/heartbeat",
            "token": issue_token(senders.key_ring, RunClaims(target.tenant_id, run_id, attempt_id)),
        }
    body = events.target_envelope(run, fields, payload, now, report)
    recorded = origin_of(target.endpoint) if target.kind == "http" else target.endpoint
    return PreparedAttempt(
        NewAttempt(attempt_id, run, recorded, attempt_id if report else None),
        senders.senders[target.kind],
        Delivery(run_id, target.tenant_id, route.endpoint, body, now, route.timeout_s, route.secrets, route.headers),
    )
