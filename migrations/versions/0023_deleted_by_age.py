"""Lets retention find the schedules that were deleted long ago without reading the others."""

from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.execute("CREATE INDEX trigger_deleted_by_age ON trigger (deleted_at) WHERE state = 'deleted'")
