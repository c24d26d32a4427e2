"""Adds the tenant status `deleted`, and lets the audit trail name a tenant that only the platform knows."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE tenant_status DROP CONSTRAINT tenant_status_status_check,
             ADD CONSTRAINT tenant_status_status_check CHECK (status IN ('active', 'suspended', 'deleted'))"""
    )
    op.execute("DROP INDEX tenant_status_suspended")
    op.execute("CREATE INDEX tenant_status_suspended ON tenant_status (tenant_id) WHERE status <> 'active'")
    op.execute("ALTER TABLE audit_entry DROP CONSTRAINT audit_entry_tenant_id_fkey")
