"""Add foreign keys off the per-run path, and CHECK constraints on the enumerated columns."""

from alembic import op

revision = "0006"
down_revision = "0005"

# These can be very large, so their constraints are NOT VALID: every write is checked, and the stored rows are not read.
LARGE_TABLES = {"fire", "attempt", "work_outcome", "audit_entry", "outbox"}

VALUES = {
    ("outbox", "destination"): "events dlq",
    ("tenant_status", "status"): "active suspended",
    ("tenant_entitlement", "verdict"): "ok exceeded",
    ("fire", "origin"): "sched manual backfill",
    ("fire", "state"): "pending running succeeded skipped failed cancelled unknown",
    ("fire", "non_dispatch_cause"): (
        "missed overlap calendar backlog_full tenant_suspended not_entitled quota_exceeded attempts_exhausted "
        "rejected target_unverified reported replaced paused deleted requested outcome_unknown"
    ),
    ("fire", "end_cause"): (
        "missed overlap calendar backlog_full tenant_suspended not_entitled quota_exceeded attempts_exhausted "
        "rejected target_unverified reported replaced paused deleted requested outcome_unknown"
    ),
    ("attempt", "transport_result"): (
        "delivered rejected refused_address http_error timeout connection_error tls_error broker_error exit_status "
        "aborted lost"
    ),
    ("work_outcome", "terminal_state"): "succeeded failed",
    ("open_run", "phase"): "blocked ready sending working",
    ("open_run", "stop_cause"): "replaced paused deleted requested",
    ("backfill", "state"): "running done cancelled",
    ("trigger", "state"): "live paused deleted",
    ("trigger_version", "action"): "event http queue exec",
    ("trigger_version", "missed_policy"): "skip latest all",
    ("trigger_version", "overlap_policy"): "allow skip buffer_one buffer_all replace",
    ("trigger_version", "completion"): "delivery reported",
    ("due_index_row", "deferred_for"): "tenant_suspended not_entitled quota_exceeded undecidable paused",
    ("target", "kind"): "http queue exec",
    ("target", "verification_state"): "pending verified failed revoked",
    ("api_key", "scope"): "read write",
}

# Postgres attaches a partition only if it has its parent's CHECK constraints.
ENSURE_HISTORY_DAY = """
CREATE OR REPLACE FUNCTION ensure_history_day(day date) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  suffix text := to_char(day, '_YYYYMMDD');
  parent text;
BEGIN
  IF to_regclass('fire' || suffix) IS NOT NULL THEN RETURN; END IF;
  PERFORM pg_advisory_xact_lock(hashtext('duecourse history'));
  FOREACH parent IN ARRAY ARRAY['fire', 'attempt', 'work_outcome'] LOOP
    CONTINUE WHEN EXISTS (
      SELECT FROM pg_class WHERE relname = parent || suffix AND relnamespace = current_schema()::regnamespace);
    EXECUTE format('CREATE TABLE %I (LIKE %I INCLUDING DEFAULTS INCLUDING CONSTRAINTS)', parent || suffix, parent);
    EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)', parent, parent || suffix,
                   day::timestamp AT TIME ZONE 'UTC', (day + 1)::timestamp AT TIME ZONE 'UTC');
  END LOOP;
END $$
"""


def upgrade() -> None:
    op.create_index("trigger_by_version", "trigger", ["current_version"])
    add_constraint(
        "trigger",
        "current_version_fkey",
        "FOREIGN KEY (current_version) REFERENCES trigger_version DEFERRABLE INITIALLY DEFERRED",
    )

    op.alter_column("audit_entry", "tenant_id", nullable=True)
    op.execute("UPDATE audit_entry SET tenant_id = NULL WHERE tenant_id = ''")  # the installation's own entries
    for table in ("audit_entry", "backfill", "idempotency_key"):
        add_constraint(table, "tenant_id_fkey", "FOREIGN KEY (tenant_id) REFERENCES tenant")

    # The large tables come last, so that they are locked only for a moment before the commit.
    for (table, column), values in sorted(VALUES.items(), key=lambda each: each[0][0] in LARGE_TABLES):
        add_constraint(table, f"{column}_check", f"CHECK ({column} IN ({', '.join(map(repr, values.split()))}))")
    op.execute(ENSURE_HISTORY_DAY)


def add_constraint(table: str, name: str, definition: str) -> None:
    validity = "NOT VALID" if table in LARGE_TABLES else ""
    op.execute(f"ALTER TABLE {table} ADD CONSTRAINT {table}_{name} {definition} {validity}")
