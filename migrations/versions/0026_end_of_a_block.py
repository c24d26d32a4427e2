"""Notes when an entitlement or a verdict stopped blocking its tenant. For stored rows, the last write stands in."""

from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.execute("ALTER TABLE tenant_entitlement ADD COLUMN blocked_through timestamptz")
    op.execute("UPDATE tenant_entitlement SET blocked_through = updated_at")
