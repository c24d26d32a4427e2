"""Making an attempt ready to send: its target's secrets, its envelope and its report token."""

from collections.abc import Mapping
from dataclasses import dataclass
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
from scheduler.targets.registry import KINDS
from scheduler.targets.sender import Sender, SendRequest

# After an attempt's time limit, its worker has this long to record the result before it counts as lost.
RECORD_WITHIN_S = 5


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

    def prepare(
        self, run: Run, resolved: ResolvedTarget, fields: events.Data, payload: bytes, now: datetime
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
        body = events.target_envelope(run, fields, payload, now, report)
        attempt = NewAttempt(attempt_id, run, kind.public_endpoint(target.endpoint), attempt_id if report else None)
        return PreparedAttempt(attempt, self.by_kind[target.kind], resolved.request(run_id, body, now))

    async def close(self) -> None:
        for sender in self.by_kind.values():
            await sender.close()
