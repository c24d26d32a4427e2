"""Making an attempt ready to send: its target's secrets, its envelope and its report token."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from scheduler.decisions import events
from scheduler.decisions.runs import Run
from scheduler.ids import new_id
from scheduler.key_ring import KeyRing
from scheduler.run_tokens import RunClaims, issue_token
from scheduler.settings import ExecCommand
from scheduler.storage.attempts import NewAttempt
from scheduler.storage.references import Target
from scheduler.targets.delivery import Delivery, Sender
from schemas.vocabulary import TargetKind

# After an attempt's time limit, its worker has this long to record the result before it counts as lost.
RECORD_WITHIN_S = 5


@dataclass(frozen=True)
class Courier:
    """This worker's means of reaching targets."""

    senders: Mapping[TargetKind, Sender]
    commands: Mapping[str, ExecCommand]
    key_ring: KeyRing
    report_url: str

    def route(self, target: Target, now: datetime) -> "Route":
        rotating = target.previous_secret_until is not None and now < target.previous_secret_until
        sealed = [target.secret, target.previous_secret if rotating else None]
        secrets = tuple(self.key_ring.open(target.tenant_id, each).decode() for each in sealed if each)
        headers = orjson.loads(self.key_ring.open(target.tenant_id, target.headers)) if target.headers else {}
        command = self.commands.get(target.endpoint) if target.kind == "exec" else None
        timeout_s = min(target.timeout_s, command.timeout_s) if command else target.timeout_s
        return Route(self, target, timeout_s, secrets, tuple(headers.items()))


class Route(NamedTuple):
    courier: Courier
    target: Target
    timeout_s: float
    secrets: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]


class Flight(NamedTuple):
    attempt: NewAttempt
    sender: Sender
    delivery: Delivery


def prepare(run: Run, route: Route, fields: events.Data, payload: bytes, now: datetime) -> Flight:
    """Also marks the run as being sent."""
    courier, target = route.courier, route.target
    run.attempt_count += 1
    run.state, run.phase, run.ready_at = "running", "sending", None
    run.deadline = now + timedelta(seconds=route.timeout_s + RECORD_WITHIN_S)
    run_id, attempt_id = fields["run_id"], new_id()
    report = None
    if run.version.rules.completion == "reported" and target.kind != "queue":  # a token never goes to Kafka
        report = {
            "url": f"{courier.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/outcome",
            "heartbeat_url": f"{courier.report_url}/v1/tenants/{target.tenant_id}/runs/{run_id}/heartbeat",
            "token": issue_token(courier.key_ring, RunClaims(target.tenant_id, run_id, attempt_id)),
        }
    body = events.target_envelope(run, fields, payload, now, report)
    return Flight(
        NewAttempt(attempt_id, run, target.endpoint, attempt_id if report else None),
        courier.senders[target.kind],
        Delivery(run_id, target.tenant_id, target.endpoint, body, now, route.timeout_s, route.secrets, route.headers),
    )
