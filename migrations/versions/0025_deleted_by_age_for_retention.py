"""Keeps the index of deleted schedules by age for retention alone. The planner also chose it to find a name."""

from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.execute("DROP INDEX trigger_deleted_by_age")
    op.execute(
        """CREATE INDEX trigger_deleted_by_age ON trigger (timezone('UTC', deleted_at))
            WHERE timezone('UTC', deleted_at) IS NOT NULL"""
    )
