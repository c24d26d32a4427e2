"""Schedules (`trigger` here), their history of definitions, and what they refer to."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from schemas.tables.base import Name, Time, key, metadata, one_of, optional, partial_index, required, serial
from schemas.vocabulary import (
    Action,
    BodyFormat,
    Completion,
    DeferralCause,
    HttpMethod,
    MissedPolicy,
    OnExcluded,
    OverlapPolicy,
    PayloadEncoding,
    ScheduleState,
    SlowdownCause,
    TargetKind,
    VerificationState,
)

# Retention's index is on this expression, which no other query has. Given a plain index on `deleted_at`, the planner
# walks through all tenants' deleted schedules to find one name.
_DELETED_AT_UTC = "timezone('UTC'::text, deleted_at)"

trigger = sa.Table(
    "trigger",
    metadata,
    key("trigger_id", sa.Uuid),
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    required("name", Name),
    one_of("state", ScheduleState),
    required("current_version", sa.Uuid),  # in no index, so that an edit updates the row in place
    optional("pause_actor", sa.Text),
    optional("pause_reason", sa.Text),
    optional("paused_until", Time),
    optional("pause_job_id", sa.Uuid),  # the bulk job that made the pause
    required("pause_is_earlier", sa.Boolean, default="false"),  # a bulk pause found it in place
    required("created_at", Time),
    required("updated_at", Time),
    optional("deleted_at", Time),
    # Checked at the commit, because a schedule and its first version refer to each other.
    # With `trigger_id` in it, the check for a deleted version goes by the primary key.
    sa.ForeignKeyConstraint(
        ["current_version", "trigger_id"],
        ["trigger_version.version_id", "trigger_version.trigger_id"],
        name="trigger_current_version_fkey",
        deferrable=True,
        initially="DEFERRED",
        use_alter=True,
    ),
    partial_index("trigger_by_name", "tenant_id", "name", where="state <> 'deleted'", unique=True),
    partial_index("trigger_live", "tenant_id", where="state = 'live'"),
    partial_index("trigger_paused", "tenant_id", "pause_actor", "pause_reason", where="state = 'paused'"),
    partial_index("trigger_paused_until", "tenant_id", "paused_until", where="paused_until IS NOT NULL"),
    partial_index("trigger_deleted", "tenant_id", "name", "deleted_at", where="state = 'deleted'"),
    sa.Index(
        "trigger_deleted_by_age", sa.text(_DELETED_AT_UTC), postgresql_where=sa.text(f"{_DELETED_AT_UTC} IS NOT NULL")
    ),
)

trigger_version = sa.Table(
    "trigger_version",
    metadata,
    key("version_id", sa.Uuid),
    required("trigger_id", sa.Uuid, sa.ForeignKey("trigger.trigger_id", ondelete="CASCADE")),
    required("tenant_id", Name),
    required("name", Name),
    required("number", sa.Integer),
    required("effective_at", Time),  # it governs the instants after this
    required("created_at", Time),
    required("created_by", sa.Text),
    required("recurrence", JSONB),
    required("zone", sa.Text),
    one_of("action", Action),
    # No foreign key: a version never changes, and it outlives its target.
    optional("target_id", sa.Uuid),
    optional("target_name", Name),
    optional("payload_ref", sa.LargeBinary),
    required("payload_bytes", sa.Integer),
    one_of("payload_encoding", PayloadEncoding, default="json"),
    optional("delivery_ref", sa.LargeBinary),
    required("delivery_bytes", sa.Integer, default="0"),
    required("late_after_s", sa.Integer),
    one_of("missed_policy", MissedPolicy),
    required("catchup_horizon_s", sa.Integer),
    one_of("overlap_policy", OverlapPolicy),
    one_of("completion", Completion),
    required("work_timeout_s", sa.Integer),
    optional("deadline_s", sa.Integer),
    required("attempt_budget", sa.Integer),
    required("backoff_s", sa.Double),
    optional("disable_after_failures", sa.Integer),
    optional("disable_after_s", sa.Integer),
    required("jitter_s", sa.Integer),
    optional("starts_at", Time),
    optional("ends_at", Time),
    optional("max_runs", sa.Integer),
    required("calendars", JSONB),
    one_of("on_excluded", OnExcluded, default="skip"),
    required("offset_days", sa.Integer, default="0"),
    required("placed", sa.Boolean, default="false"),  # it has rows in `trigger_placement`
    required("delete_when_done", sa.Boolean),
    optional("description", sa.Text),
    required("labels", JSONB),
    sa.Index("trigger_version_of_trigger", "version_id", "trigger_id", unique=True),  # for `current_version`
    sa.Index("trigger_version_by_number", "trigger_id", "number", unique=True),
    partial_index("trigger_version_by_target", "target_id", where="target_id IS NOT NULL"),
    partial_index("trigger_version_with_calendars", "tenant_id", where="calendars <> '[]'::jsonb"),
)

# A schedule has no instants after `paused_at` up to and including `resumed_at`.
trigger_pause = sa.Table(
    "trigger_pause",
    metadata,
    serial("pause_id"),
    required("trigger_id", sa.Uuid, sa.ForeignKey("trigger.trigger_id", ondelete="CASCADE")),
    required("paused_at", Time),
    optional("resumed_at", Time),
    optional("until", Time),  # it drops no instant from this time on, even before `resumed_at` is set
    required("actor", sa.Text),
    optional("reason", sa.Text),
    optional("catch_up_after", Time),  # the instants after this are owed after all, and count as missed
    required("records_one_offs", sa.Boolean, default="true"),  # a one-off in it has a cancelled run
    sa.Index("trigger_pause_by_trigger", "trigger_id", "pause_id"),
)

# When each schedule is next due: in the year 9999 if it has nothing to come. Its row lock is the schedule's lock.
# It has no foreign keys, because the tick rewrites a row for every run.
due_index_row = sa.Table(
    "due_index_row",
    metadata,
    key("partition_id", sa.SmallInteger),
    key("next_instant", Time),
    key("trigger_id", sa.Uuid),
    required("version_id", sa.Uuid),  # the version that governs `next_instant`
    optional("claimed_by", sa.Text),  # null: a claim lasts one transaction, so the row lock is the claim
    required("tenant_id", Name),
    # How `next_instant` was computed: from when, by which zone rules, and at what offset from UTC.
    required("computed_after", Time),
    required("tzdata_version", Name),
    required("next_offset_s", sa.Integer),
    optional("last_instant", Time),
    optional("last_offset_s", sa.Integer),
    required("runs_counted", sa.BigInteger),
    required("amended", sa.Boolean),  # edited, paused or deleted while overdue
    required("finished", sa.Boolean),
    required("to_delete", sa.Boolean),  # finished, under `delete_when_done`
    # Deferral, a long catch-up and a restore: see `scheduler.decisions.scheduling.due_row`.
    optional("deferred_after", Time),
    one_of("deferred_for", DeferralCause, nullable=True),
    optional("deferred_through", Time),
    optional("catch_up_through", Time),
    optional("ahead_through", Time),
    optional("replay_through", Time),
    # Only for a one-off: when a command last set it, or long ago. See `scheduler.storage.timer_holds`.
    optional("commanded_at", Time),
    partial_index(
        "due_index_row_deferred", "tenant_id", "deferred_for", "trigger_id", where="deferred_after IS NOT NULL"
    ),
    sa.Index("due_index_row_by_trigger", "trigger_id", unique=True),
    partial_index("due_index_row_finished", "tenant_id", where="finished"),
    partial_index("due_index_row_to_delete", "partition_id", where="to_delete"),
)

target = sa.Table(
    "target",
    metadata,
    key("target_id", sa.Uuid),
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    required("name", Name),
    one_of("kind", TargetKind),
    required("endpoint", sa.Text),  # a topic, a command, or the origin of `url`
    optional("url", sa.LargeBinary),
    one_of("method", HttpMethod, default="POST"),  # only a webhook uses it
    one_of("body", BodyFormat, default="envelope"),
    optional("content_type", sa.Text),
    # A new URL and what is sent to it, until it is verified.
    one_of("pending_method", HttpMethod, nullable=True),
    one_of("pending_body", BodyFormat, nullable=True),
    optional("pending_content_type", sa.Text),
    optional("pending_endpoint", sa.Text),
    optional("pending_url", sa.LargeBinary),
    optional("pending_headers", sa.LargeBinary),
    optional("pending_auth", sa.LargeBinary),
    optional("pending_tls", sa.LargeBinary),
    one_of("verification_state", VerificationState),
    optional("verified_at", Time),
    required("passed_challenge", sa.Boolean, default="false"),  # at its current URL, so its tenant owns that
    required("verified_by_grant", sa.Boolean, default="false"),  # so a webhook is revoked with its host's grant
    optional("verification_error", sa.Text),
    optional("secret", sa.LargeBinary),
    optional("previous_secrets", sa.LargeBinary),  # one to a line, newest first
    required("previous_secrets_until", sa.ARRAY(Time), default="'{}'"),
    optional("headers", sa.LargeBinary),
    optional("auth", sa.LargeBinary),
    optional("tls", sa.LargeBinary),
    optional("rate_per_s", sa.Double),
    optional("max_inflight", sa.Integer),
    required("retry_statuses", sa.ARRAY(sa.SmallInteger), default="'{}'"),
    # Workers set these two, without the tenant's lock and without a new revision.
    optional("slowed_until", Time),
    one_of("slowdown_cause", SlowdownCause, nullable=True),
    required("timeout_s", sa.Double),
    required("held", sa.Boolean, default="false"),
    required("held_until_verified", sa.Boolean, default="false"),  # so its verification releases it
    required("revision", sa.Integer, default="1"),
    required("created_at", Time),
    required("updated_at", Time),
    sa.Index("target_by_name", "tenant_id", "name", unique=True),
    partial_index(
        "target_with_clear_url",
        "target_id",
        where="kind = 'http' AND (url IS NULL OR pending_endpoint IS NOT NULL AND pending_url IS NULL)",
    ),
)

calendar = sa.Table(
    "calendar",
    metadata,
    key("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    key("name", Name),
    required("revision_id", sa.BigInteger, sa.Identity()),  # new with each edit
    sa.Index("calendar_by_revision", "revision_id", unique=True),
    required("content", JSONB),
    optional("last_date", sa.Date),  # where the content's dates run out
    sa.Index("calendar_by_last_date", "last_date"),
    optional("description", sa.Text),
    required("revision", sa.Integer, default="1"),
    required("created_at", Time),
    required("updated_at", Time),
)
