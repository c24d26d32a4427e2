"""Keeps the order of each schedule's rejected commands, so that one that is sent again cannot undo a later one."""

from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.execute(
        """CREATE TABLE rejection_count (
             digest uuid PRIMARY KEY, rejected bigint NOT NULL, superseded bigint NOT NULL,
             changed_at timestamptz NOT NULL)"""
    )
    op.execute("CREATE INDEX rejection_count_by_age ON rejection_count (changed_at)")
    op.execute(
        """CREATE TABLE rejection_order (
             digest uuid PRIMARY KEY, number bigint NOT NULL, rejected_at timestamptz NOT NULL)"""
    )
    op.execute("CREATE INDEX rejection_order_by_age ON rejection_order (rejected_at)")
