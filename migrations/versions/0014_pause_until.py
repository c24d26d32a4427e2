"""Adds the time at which a pause ends by itself."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute("ALTER TABLE trigger ADD paused_until timestamptz")
    op.execute("ALTER TABLE trigger_pause ADD until timestamptz")
    op.execute("CREATE INDEX trigger_paused_until ON trigger (tenant_id, paused_until) WHERE paused_until IS NOT NULL")
