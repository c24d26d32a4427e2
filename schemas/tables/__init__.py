"""Every table, as the migrations must yield it."""

from schemas.tables.base import metadata
from schemas.tables.bulk import bulk_job, bulk_part
from schemas.tables.calendar_history import calendar_revision, trigger_placement
from schemas.tables.commands import (
    command_ids,
    command_position,
    command_source,
    rejected_command,
    rejection_count,
    rejection_order,
)
from schemas.tables.coordination import (
    announcement,
    outbox,
    outbox_overflow,
    outbox_shard,
    partition_lease,
    service_switch,
    worker,
)
from schemas.tables.installation import clock_state, installation_setting, process
from schemas.tables.projections import (
    projection_progress,
    rejected_event,
    tenant_block,
    tenant_entitlement,
    tenant_status,
)
from schemas.tables.runs import attempt, backfill, failure_streak, fire, open_run, work_outcome
from schemas.tables.schedules import calendar, due_index_row, target, trigger, trigger_pause, trigger_version
from schemas.tables.tenants import actor_name, api_key, audit_entry, idempotency_key, person_session, tenant
from schemas.tables.usage import uncounted_day, usage_change, usage_day

__all__ = [
    "actor_name",
    "announcement",
    "api_key",
    "attempt",
    "audit_entry",
    "backfill",
    "bulk_job",
    "bulk_part",
    "calendar",
    "calendar_revision",
    "clock_state",
    "command_ids",
    "command_position",
    "command_source",
    "due_index_row",
    "failure_streak",
    "fire",
    "idempotency_key",
    "installation_setting",
    "metadata",
    "open_run",
    "outbox",
    "outbox_overflow",
    "outbox_shard",
    "partition_lease",
    "person_session",
    "process",
    "projection_progress",
    "rejected_command",
    "rejected_event",
    "rejection_count",
    "rejection_order",
    "service_switch",
    "target",
    "tenant",
    "tenant_block",
    "tenant_entitlement",
    "tenant_status",
    "trigger",
    "trigger_pause",
    "trigger_placement",
    "trigger_version",
    "uncounted_day",
    "usage_change",
    "usage_day",
    "work_outcome",
    "worker",
]
