"""Runs (`fire` here), their attempts and outcomes, and the queue of those still open.

The tables on the hot path have no foreign keys, which would cost a quarter to a half of the fire rate.
"""

from typing import Any

import sqlalchemy as sa

from schemas.tables.base import Name, Time, key, metadata, one_of, optional, partial_index, required, serial
from schemas.vocabulary import (
    BackfillState,
    CancelCause,
    Cause,
    Origin,
    ReportedState,
    RunState,
    StoredPhase,
    TransportResult,
)

FIRE_KEY = ("tenant_id", "trigger_id", "scheduled_instant", "sequence")
BY_DAY = "RANGE (scheduled_instant)"


def fire_key_columns() -> list[sa.Column[Any]]:
    return [
        required("tenant_id", Name),
        required("trigger_id", sa.Uuid),
        required("scheduled_instant", Time),
        required("sequence", sa.Integer),
    ]


fire = sa.Table(
    "fire",
    metadata,
    *fire_key_columns(),
    required("version_id", sa.Uuid),
    one_of("origin", Origin),
    one_of("state", RunState),
    one_of("non_dispatch_cause", Cause, nullable=True),  # why it was skipped
    one_of("end_cause", Cause, nullable=True),  # why it failed, was cancelled or is unknown
    required("decided_at", Time),
    required("tzdata_version", sa.Text),
    required("utc_offset_s", sa.Integer),
    optional("run_number", sa.BigInteger),  # its place in the count toward `max_runs`
    optional("due_at", Time),
    optional("started_at", Time),
    optional("started_by", sa.Text),  # the worker that sent its `run.started`, if it went through the queue
    optional("delivered_at", Time),
    optional("finished_at", Time),
    optional("missed_through", Time),
    optional("moved_from", Time),
    optional("blocked_by", sa.Text),  # the run that an overlap skipped it for
    required("attempt_count", sa.Integer, default="0"),
    required("redrives", sa.Integer, default="0"),
    optional("dismissed_at", Time),  # when it stopped being a dead letter without a redrive
    sa.PrimaryKeyConstraint(*FIRE_KEY),
    sa.Index("fire_by_time", "tenant_id", "scheduled_instant", "trigger_id", "sequence"),
    # By cause and not by state, so that a run that goes well is updated in place.
    partial_index(
        "fire_with_cause",
        "tenant_id",
        "scheduled_instant",
        "trigger_id",
        "sequence",
        where="non_dispatch_cause IS NOT NULL OR end_cause IS NOT NULL",
    ),
    postgresql_partition_by=BY_DAY,
)

attempt = sa.Table(
    "attempt",
    metadata,
    required("attempt_id", sa.Uuid),
    required("fire_key", sa.Text),  # the run's public id
    *fire_key_columns(),
    required("n", sa.Integer),
    required("endpoint", sa.Text),
    required("dispatched_at", Time),
    required("deadline", Time),
    optional("finished_at", Time),
    one_of("transport_result", TransportResult, nullable=True),
    optional("http_status", sa.SmallInteger),
    optional("error", sa.Text),
    optional("response", sa.LargeBinary),  # the start of a failed answer, encrypted
    optional("token_jti", sa.Text),
    sa.PrimaryKeyConstraint("attempt_id", "scheduled_instant"),
    sa.Index("attempt_by_run", *FIRE_KEY, "n", unique=True),
    postgresql_partition_by=BY_DAY,
)

work_outcome = sa.Table(
    "work_outcome",
    metadata,
    required("fire_key", sa.Text),
    *fire_key_columns(),
    one_of("terminal_state", ReportedState),
    required("reported_at", Time),
    required("reported_by", sa.Text),
    optional("cause", sa.Text),
    sa.PrimaryKeyConstraint(*FIRE_KEY),
    postgresql_partition_by=BY_DAY,
)

# One row for each run that is pending or running. Its row lock is the run's lock.
open_run = sa.Table(
    "open_run",
    metadata,
    serial("id"),
    *fire_key_columns(),
    required("partition_id", sa.SmallInteger),
    required("version_id", sa.Uuid),
    required("lane", sa.Uuid),  # the target, or the nil id for `event` runs
    required("paced", sa.Boolean),  # catch-up and backfill, which go behind on-time runs
    one_of("phase", StoredPhase),
    optional("ready_at", Time),  # set while ready
    optional("deadline", Time),  # set while sending or working
    optional("expires_at", Time),  # when it fails under its schedule's `deadline_s`
    required("utc_offset_s", sa.Integer),
    required("due_at", Time),
    optional("moved_from", Time),
    optional("started_at", Time),
    optional("started_by", sa.Text),
    required("attempt_count", sa.Integer),
    required("attempt_limit", sa.Integer),
    required("redrives", sa.Integer),
    one_of("stop_cause", CancelCause, nullable=True),  # paused or deleted during an attempt: do not retry
    sa.Index("open_run_by_key", "trigger_id", "scheduled_instant", "sequence", unique=True),
    partial_index(
        "open_run_ready", "partition_id", "tenant_id", "lane", "paced", "ready_at", "id", where="ready_at IS NOT NULL"
    ),
    partial_index("open_run_in_flight", "partition_id", "deadline", where="deadline IS NOT NULL"),
    partial_index("open_run_expiring", "partition_id", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("open_run_blocked", "trigger_id", "id", where="phase = 'blocked'"),
)

# Failed runs in a row, for the breaker. A success or a resume deletes the row.
failure_streak = sa.Table(
    "failure_streak",
    metadata,
    key("trigger_id", sa.Uuid),
    required("tenant_id", Name),
    required("partition_id", sa.SmallInteger),
    required("failures", sa.Integer),
    required("first_failed_at", Time),
    required("last_cause", sa.Text),
    required("should_trip", sa.Boolean),
    partial_index("failure_streak_to_trip", "partition_id", where="should_trip"),
)

backfill = sa.Table(
    "backfill",
    metadata,
    key("backfill_id", sa.Uuid),
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    required("trigger_id", sa.Uuid, sa.ForeignKey("trigger.trigger_id", ondelete="CASCADE")),
    required("partition_id", sa.SmallInteger),
    required("from_instant", Time),
    required("to_instant", Time),
    required("done_through", Time),
    one_of("state", BackfillState),
    required("runs_created", sa.BigInteger, default="0"),
    required("already_ran", sa.BigInteger, default="0"),
    required("created_at", Time),
    required("created_by", sa.Text),
    required("stepped_at", Time),
    optional("finished_at", Time),
    sa.Index("backfill_by_trigger", "trigger_id", "backfill_id"),
    partial_index("backfill_running", "partition_id", where="state = 'running'"),
)
