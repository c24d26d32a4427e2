"""Adds `deadline_s`, and the cause with which a run fails when it has passed."""

from alembic import op

revision = "0019"
down_revision = "0018"

CAUSES = (
    "missed overlap calendar backlog_full tenant_suspended not_entitled quota_exceeded attempts_exhausted "
    "rejected target_unverified reported deadline_exceeded replaced paused deleted requested outcome_unknown"
)


def upgrade() -> None:
    op.execute("ALTER TABLE trigger_version ADD deadline_s integer")
    op.execute("ALTER TABLE open_run ADD expires_at timestamptz")
    op.execute("CREATE INDEX open_run_expiring ON open_run (partition_id, expires_at) WHERE expires_at IS NOT NULL")

    # The stored rows met narrower constraints, so they are not read again.
    for column in ("non_dispatch_cause", "end_cause"):
        op.execute(
            f"""ALTER TABLE fire DROP CONSTRAINT fire_{column}_check, ADD CONSTRAINT fire_{column}_check
                CHECK ({column} IN ({", ".join(map(repr, CAUSES.split()))})) NOT VALID"""
        )
