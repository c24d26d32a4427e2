"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None

HISTORY_ROW = """
CREATE VIEW history_row AS
SELECT f.tenant_id || '#' || f.trigger_id || '#' || extract(epoch FROM f.scheduled_instant)::bigint
         || '#' || f.sequence AS row_key,
       f.*,
       coalesce(f.non_dispatch_cause, f.end_cause) AS cause,
       (SELECT coalesce(json_agg(json_build_object(
                 'n', a.n, 'endpoint', a.endpoint, 'dispatched_at', a.dispatched_at, 'finished_at', a.finished_at,
                 'transport_result', a.transport_result, 'http_status', a.http_status, 'error', a.error
               ) ORDER BY a.n), '[]')
          FROM attempt a
         WHERE f.attempt_count > 0
           AND (a.tenant_id, a.trigger_id, a.scheduled_instant, a.sequence)
             = (f.tenant_id, f.trigger_id, f.scheduled_instant, f.sequence)) AS attempts,
       (SELECT json_build_object(
                 'state', o.terminal_state, 'cause', o.cause,
                 'reported_at', o.reported_at, 'reported_by', o.reported_by)
          FROM work_outcome o
         WHERE (o.tenant_id, o.trigger_id, o.scheduled_instant, o.sequence)
             = (f.tenant_id, f.trigger_id, f.scheduled_instant, f.sequence)) AS outcome
  FROM fire f
"""

# Creating and then attaching takes a weaker lock than CREATE TABLE ... PARTITION OF, so writers carry on.
ENSURE_HISTORY_DAY = """
CREATE FUNCTION ensure_history_day(day date) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  suffix text := to_char(day, '_YYYYMMDD');
  parent text;
BEGIN
  IF to_regclass('fire' || suffix) IS NOT NULL THEN RETURN; END IF;
  PERFORM pg_advisory_xact_lock(hashtext('duecourse history'));
  FOREACH parent IN ARRAY ARRAY['fire', 'attempt', 'work_outcome'] LOOP
    CONTINUE WHEN EXISTS (
      SELECT FROM pg_class WHERE relname = parent || suffix AND relnamespace = current_schema()::regnamespace);
    EXECUTE format('CREATE TABLE %I (LIKE %I INCLUDING DEFAULTS)', parent || suffix, parent);
    EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)', parent, parent || suffix,
                   day::timestamp AT TIME ZONE 'UTC', (day + 1)::timestamp AT TIME ZONE 'UTC');
  END LOOP;
END $$
"""

# Queues turn over all their rows in seconds. Truncating one would lock its writers out.
QUEUE_VACUUM = """
ALTER TABLE {} SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000,
                    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = false)
"""


def upgrade() -> None:
    create_tables()
    op.execute(HISTORY_ROW)
    op.execute(ENSURE_HISTORY_DAY)
    for queue in ("due_index_row", "open_run", "outbox", "announcement"):
        op.execute(QUEUE_VACUUM.format(queue))
    op.execute("INSERT INTO partition_lease (partition_id) SELECT generate_series(0, 63)")
    op.execute("INSERT INTO outbox_shard (shard) SELECT generate_series(0, 31)")


def create_tables() -> None:
    op.create_table(
        "announcement",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("partition_id", sa.SmallInteger(), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("started_by", sa.Text(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("announcement_pkey")),
    )
    op.create_table(
        "attempt",
        sa.Column("attempt_id", sa.Uuid(), nullable=False),
        sa.Column("fire_key", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("scheduled_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("n", sa.Integer(), nullable=False),
        sa.Column("endpoint", sa.Text(), nullable=False),
        sa.Column("dispatched_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("transport_result", sa.Text(), nullable=True),
        sa.Column("http_status", sa.SmallInteger(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("token_jti", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("attempt_id", "scheduled_instant", name=op.f("attempt_pkey")),
        postgresql_partition_by="RANGE (scheduled_instant)",
    )
    op.create_index(
        "attempt_by_run", "attempt", ["tenant_id", "trigger_id", "scheduled_instant", "sequence", "n"], unique=True
    )
    op.create_table(
        "audit_entry",
        sa.Column("audit_id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("trigger_id", sa.Uuid(), nullable=True),
        sa.Column("prior_value", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("detail", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("audit_id", name=op.f("audit_entry_pkey")),
    )
    op.create_index("audit_entry_by_tenant", "audit_entry", ["tenant_id", "audit_id"])
    op.create_index(
        "audit_entry_by_trigger",
        "audit_entry",
        ["trigger_id", "audit_id"],
        postgresql_where=sa.text("trigger_id IS NOT NULL"),
    )
    op.create_table(
        "due_index_row",
        sa.Column("partition_id", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.Column("next_instant", sa.DateTime(timezone=True), autoincrement=False, nullable=False),
        sa.Column("trigger_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("version_id", sa.Uuid(), nullable=False),
        sa.Column("claimed_by", sa.Text(), nullable=True),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("computed_after", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tzdata_version", sa.Text(collation="C"), nullable=False),
        sa.Column("next_offset_s", sa.Integer(), nullable=False),
        sa.Column("last_instant", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_offset_s", sa.Integer(), nullable=True),
        sa.Column("runs_counted", sa.BigInteger(), nullable=False),
        sa.Column("amended", sa.Boolean(), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("to_delete", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("partition_id", "next_instant", "trigger_id", name=op.f("due_index_row_pkey")),
    )
    op.create_index("due_index_row_by_trigger", "due_index_row", ["trigger_id"], unique=True)
    op.create_index("due_index_row_finished", "due_index_row", ["tenant_id"], postgresql_where=sa.text("finished"))
    op.create_index("due_index_row_to_delete", "due_index_row", ["partition_id"], postgresql_where=sa.text("to_delete"))
    op.create_table(
        "failure_streak",
        sa.Column("trigger_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("partition_id", sa.SmallInteger(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("first_failed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_cause", sa.Text(), nullable=False),
        sa.Column("should_trip", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("trigger_id", name=op.f("failure_streak_pkey")),
    )
    op.create_index(
        "failure_streak_to_trip", "failure_streak", ["partition_id"], postgresql_where=sa.text("should_trip")
    )
    op.create_table(
        "fire",
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("scheduled_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Uuid(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("non_dispatch_cause", sa.Text(), nullable=True),
        sa.Column("end_cause", sa.Text(), nullable=True),
        sa.Column("decided_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tzdata_version", sa.Text(), nullable=False),
        sa.Column("utc_offset_s", sa.Integer(), nullable=False),
        sa.Column("run_number", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("started_by", sa.Text(), nullable=True),
        sa.Column("delivered_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("missed_through", sa.DateTime(timezone=True), nullable=True),
        sa.Column("blocked_by", sa.Text(), nullable=True),
        sa.Column("attempt_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("redrives", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "trigger_id", "scheduled_instant", "sequence", name=op.f("fire_pkey")),
        postgresql_partition_by="RANGE (scheduled_instant)",
    )
    op.create_index("fire_by_time", "fire", ["tenant_id", "scheduled_instant", "trigger_id", "sequence"])
    op.create_index(
        "fire_with_cause",
        "fire",
        ["tenant_id", "scheduled_instant", "trigger_id", "sequence"],
        postgresql_where=sa.text("non_dispatch_cause IS NOT NULL OR end_cause IS NOT NULL"),
    )
    op.create_table(
        "idempotency_key",
        sa.Column("tenant_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("status", sa.SmallInteger(), nullable=False),
        sa.Column("response", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "key", name=op.f("idempotency_key_pkey")),
    )
    op.create_index("idempotency_key_by_age", "idempotency_key", ["created_at"])
    op.create_table(
        "open_run",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("scheduled_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("partition_id", sa.SmallInteger(), nullable=False),
        sa.Column("version_id", sa.Uuid(), nullable=False),
        sa.Column("lane", sa.Uuid(), nullable=False),
        sa.Column("paced", sa.Boolean(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("ready_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=True),
        sa.Column("utc_offset_s", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("started_by", sa.Text(), nullable=True),
        sa.Column("attempt_count", sa.Integer(), nullable=False),
        sa.Column("attempt_limit", sa.Integer(), nullable=False),
        sa.Column("redrives", sa.Integer(), nullable=False),
        sa.Column("stop_cause", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("open_run_pkey")),
    )
    op.create_index("open_run_blocked", "open_run", ["trigger_id", "id"], postgresql_where=sa.text("phase = 'blocked'"))
    op.create_index("open_run_by_key", "open_run", ["trigger_id", "scheduled_instant", "sequence"], unique=True)
    op.create_index(
        "open_run_in_flight", "open_run", ["partition_id", "deadline"], postgresql_where=sa.text("deadline IS NOT NULL")
    )
    op.create_index(
        "open_run_ready",
        "open_run",
        ["partition_id", "tenant_id", "lane", "paced", "ready_at", "id"],
        postgresql_where=sa.text("ready_at IS NOT NULL"),
    )
    op.create_table(
        "outbox",
        sa.Column("shard", sa.SmallInteger(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column(
            "created_at", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.PrimaryKeyConstraint("shard", "id", name=op.f("outbox_pkey")),
    )
    op.create_table(
        "outbox_shard",
        sa.Column("shard", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("shard", name=op.f("outbox_shard_pkey")),
    )
    op.create_table(
        "partition_lease",
        sa.Column("partition_id", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.Column("owner_id", sa.Text(), nullable=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), server_default=sa.text("'epoch'"), nullable=False),
        sa.Column("epsilon_ms_at_grant", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("partition_id", name=op.f("partition_lease_pkey")),
    )
    op.create_table(
        "projection_position",
        sa.Column("consumer_group", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("topic", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("topic_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint(
            "consumer_group", "topic", "topic_id", "partition", name=op.f("projection_position_pkey")
        ),
    )
    op.create_table(
        "projection_progress",
        sa.Column("consumer_group", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("current_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("lag", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("expired_records", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("consumer_group", name=op.f("projection_progress_pkey")),
    )
    op.create_table(
        "rejected_event",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("consumer_group", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=True),
        sa.Column("rejected_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("rejected_event_pkey")),
    )
    op.create_index("rejected_event_once", "rejected_event", ["topic", "partition", "offset"], unique=True)
    op.create_table(
        "service_switch",
        sa.Column("name", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("service_switch_pkey")),
    )
    op.create_table(
        "tenant",
        sa.Column("tenant_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("partition_id", sa.SmallInteger(), nullable=False),
        sa.Column("quota_triggers", sa.BigInteger(), nullable=True),
        sa.Column("quota_dispatch_per_s", sa.BigInteger(), nullable=True),
        sa.Column("quota_inflight", sa.BigInteger(), nullable=True),
        sa.Column("catchup_rate_pct", sa.SmallInteger(), nullable=True),
        sa.Column("admin_emails", postgresql.ARRAY(sa.Text()), nullable=True),
        sa.Column("granted_topics", postgresql.ARRAY(sa.Text()), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("granted_commands", postgresql.ARRAY(sa.Text()), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("has_suspension_pauses", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("purged_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("tenant_pkey")),
    )
    op.create_index(
        "tenant_to_purge",
        "tenant",
        ["partition_id"],
        postgresql_where=sa.text("deleted_at IS NOT NULL AND purged_at IS NULL"),
    )
    op.create_index(
        "tenant_with_suspension_pauses", "tenant", ["partition_id"], postgresql_where=sa.text("has_suspension_pauses")
    )
    op.create_table(
        "tenant_entitlement",
        sa.Column("tenant_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("entitlement_version", sa.BigInteger(), nullable=True),
        sa.Column("enabled", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("limits", sa.JSON(), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("verdict_version", sa.BigInteger(), nullable=True),
        sa.Column("verdict_reason", sa.Text(), nullable=True),
        sa.Column("verdict_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("verdict_at_nanos", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("tenant_entitlement_pkey")),
    )
    op.create_table(
        "tenant_status",
        sa.Column("tenant_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("occurred_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("occurred_at_nanos", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("admin_emails", postgresql.ARRAY(sa.Text()), nullable=True),
        sa.Column("admin_emails_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("admin_emails_at_nanos", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("tenant_status_pkey")),
    )
    op.create_index(
        "tenant_status_suspended", "tenant_status", ["tenant_id"], postgresql_where=sa.text("status = 'suspended'")
    )
    op.create_table(
        "work_outcome",
        sa.Column("fire_key", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("scheduled_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("terminal_state", sa.Text(), nullable=False),
        sa.Column("reported_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reported_by", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint(
            "tenant_id", "trigger_id", "scheduled_instant", "sequence", name=op.f("work_outcome_pkey")
        ),
        postgresql_partition_by="RANGE (scheduled_instant)",
    )
    op.create_table(
        "worker",
        sa.Column("owner_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("tzdata_version", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("owner_id", name=op.f("worker_pkey")),
    )
    op.create_table(
        "api_key",
        sa.Column("key_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("key_hash", sa.LargeBinary(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenant.tenant_id"], name=op.f("api_key_tenant_id_fkey")),
        sa.PrimaryKeyConstraint("key_id", name=op.f("api_key_pkey")),
    )
    op.create_index("api_key_by_hash", "api_key", ["key_hash"], unique=True)
    op.create_index("api_key_by_tenant", "api_key", ["tenant_id", "key_id"])
    op.create_table(
        "calendar",
        sa.Column("tenant_id", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(collation="C"), autoincrement=False, nullable=False),
        sa.Column("content", postgresql.JSONB(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), server_default=sa.text("1"), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenant.tenant_id"], name=op.f("calendar_tenant_id_fkey")),
        sa.PrimaryKeyConstraint("tenant_id", "name", name=op.f("calendar_pkey")),
    )
    op.create_table(
        "target",
        sa.Column("target_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("endpoint", sa.Text(), nullable=False),
        sa.Column("pending_endpoint", sa.Text(), nullable=True),
        sa.Column("verification_state", sa.Text(), nullable=False),
        sa.Column("verified_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("verification_error", sa.Text(), nullable=True),
        sa.Column("secret", sa.LargeBinary(), nullable=True),
        sa.Column("previous_secret", sa.LargeBinary(), nullable=True),
        sa.Column("previous_secret_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("headers", sa.LargeBinary(), nullable=True),
        sa.Column("timeout_s", sa.Double(), nullable=False),
        sa.Column("held", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("revision", sa.Integer(), server_default=sa.text("1"), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenant.tenant_id"], name=op.f("target_tenant_id_fkey")),
        sa.PrimaryKeyConstraint("target_id", name=op.f("target_pkey")),
    )
    op.create_index("target_by_name", "target", ["tenant_id", "name"], unique=True)
    op.create_table(
        "trigger",
        sa.Column("trigger_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("current_version", sa.Uuid(), nullable=False),
        sa.Column("pause_actor", sa.Text(), nullable=True),
        sa.Column("pause_reason", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenant.tenant_id"], name=op.f("trigger_tenant_id_fkey")),
        sa.PrimaryKeyConstraint("trigger_id", name=op.f("trigger_pkey")),
    )
    op.create_index(
        "trigger_by_name", "trigger", ["tenant_id", "name"], unique=True, postgresql_where=sa.text("state <> 'deleted'")
    )
    op.create_index(
        "trigger_deleted", "trigger", ["tenant_id", "name", "deleted_at"], postgresql_where=sa.text("state = 'deleted'")
    )
    op.create_index("trigger_live", "trigger", ["tenant_id"], postgresql_where=sa.text("state = 'live'"))
    op.create_index(
        "trigger_paused",
        "trigger",
        ["tenant_id", "pause_actor", "pause_reason"],
        postgresql_where=sa.text("state = 'paused'"),
    )
    op.create_table(
        "backfill",
        sa.Column("backfill_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("partition_id", sa.SmallInteger(), nullable=False),
        sa.Column("from_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("to_instant", sa.DateTime(timezone=True), nullable=False),
        sa.Column("done_through", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("runs_created", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("already_ran", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("stepped_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["trigger_id"], ["trigger.trigger_id"], name=op.f("backfill_trigger_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("backfill_id", name=op.f("backfill_pkey")),
    )
    op.create_index("backfill_by_trigger", "backfill", ["trigger_id", "backfill_id"])
    op.create_index("backfill_running", "backfill", ["partition_id"], postgresql_where=sa.text("state = 'running'"))
    op.create_table(
        "trigger_pause",
        sa.Column("pause_id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("paused_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("resumed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["trigger_id"], ["trigger.trigger_id"], name=op.f("trigger_pause_trigger_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("pause_id", name=op.f("trigger_pause_pkey")),
    )
    op.create_index("trigger_pause_by_trigger", "trigger_pause", ["trigger_id", "pause_id"])
    op.create_table(
        "trigger_version",
        sa.Column("version_id", sa.Uuid(), autoincrement=False, nullable=False),
        sa.Column("trigger_id", sa.Uuid(), nullable=False),
        sa.Column("tenant_id", sa.Text(collation="C"), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("effective_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("recurrence", postgresql.JSONB(), nullable=False),
        sa.Column("zone", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target_id", sa.Uuid(), nullable=True),
        sa.Column("target_name", sa.Text(collation="C"), nullable=True),
        sa.Column("payload_ref", sa.LargeBinary(), nullable=True),
        sa.Column("payload_bytes", sa.Integer(), nullable=False),
        sa.Column("late_after_s", sa.Integer(), nullable=False),
        sa.Column("missed_policy", sa.Text(), nullable=False),
        sa.Column("catchup_horizon_s", sa.Integer(), nullable=False),
        sa.Column("overlap_policy", sa.Text(), nullable=False),
        sa.Column("completion", sa.Text(), nullable=False),
        sa.Column("work_timeout_s", sa.Integer(), nullable=False),
        sa.Column("attempt_budget", sa.Integer(), nullable=False),
        sa.Column("backoff_s", sa.Double(), nullable=False),
        sa.Column("disable_after_failures", sa.Integer(), nullable=True),
        sa.Column("disable_after_s", sa.Integer(), nullable=True),
        sa.Column("jitter_s", sa.Integer(), nullable=False),
        sa.Column("starts_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ends_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("max_runs", sa.Integer(), nullable=True),
        sa.Column("calendars", postgresql.JSONB(), nullable=False),
        sa.Column("delete_when_done", sa.Boolean(), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("labels", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["trigger_id"], ["trigger.trigger_id"], name=op.f("trigger_version_trigger_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("version_id", name=op.f("trigger_version_pkey")),
    )
    op.create_index("trigger_version_by_number", "trigger_version", ["trigger_id", "number"], unique=True)
    op.create_index(
        "trigger_version_by_target", "trigger_version", ["target_id"], postgresql_where=sa.text("target_id IS NOT NULL")
    )
    op.create_index(
        "trigger_version_with_calendars",
        "trigger_version",
        ["tenant_id"],
        postgresql_where=sa.text("calendars <> '[]'::jsonb"),
    )
