"""The conditions under which a tenant's instants are decided, and whether they let a new run be delivered at once."""

from dataclasses import dataclass, field
from datetime import datetime

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.blocks import NO_BLOCKS, Blocks
from scheduler.decisions.scheduling.occurrences import Calendars
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.timeline import NEVER
from scheduler.decisions.tenant_policy import TenantPolicy


@dataclass(slots=True)
class TickContext:
    """What is the same for all of one tenant's schedules in one batch."""

    now: datetime
    tenant: TenantPolicy
    calendars: Calendars = field(default_factory=dict)
    may_catch_up: bool = True  # false while a suspension may still be on its way from `platform-events`
    may_deliver: bool = True  # false while dispatch is held or the outbox is full
    may_alert: bool = True  # false while the outbox is overflowing
    applies_rate: bool = False  # whether the caller queues the on-time runs that exceed `quota_dispatch_per_s`
    projections_at: datetime = NEVER  # The platform's earlier events are applied. It matters only while blocked.
    blocks: Blocks = NO_BLOCKS  # those that lasted until an undecided instant, or later


def deliver_or_enqueue(run: Run, others: OpenRuns, context: TickContext, *, blocked: bool = False) -> None:
    """Deliver a new `event` run at once if nothing delays it. Enqueue any other, and count it in `others`."""
    spec, tenant, now = run.version.spec, context.tenant, context.now
    if (
        spec.action == "event"
        and spec.completion == "delivery"
        and context.may_deliver
        and not others.total
        and run.due_at <= now
        and (tenant.quota_dispatch_per_s is None or (context.applies_rate and not run.paced))
        and tenant.quota_inflight != 0
        and not (run.expires_at and run.is_past_deadline(now))
    ):
        run.deliver_at_once(now)
        return
    run.enqueue(blocked=blocked)
    others.add(run)
