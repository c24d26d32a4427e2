"""Notes when each projection stopped blocking its tenant. Existing rows get the time of their latest change."""

from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.execute("ALTER TABLE tenant_status ADD COLUMN blocked_through timestamptz")
    op.execute("UPDATE tenant_status SET blocked_through = least(occurred_at, updated_at)")
    op.execute("ALTER TABLE tenant_entitlement ADD COLUMN blocked_through timestamptz")
    op.execute("UPDATE tenant_entitlement SET blocked_through = updated_at")
