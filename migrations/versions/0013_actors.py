"""Adds the names of actors, the expiry of keys, and what the audit trail's filters need."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("ALTER TABLE api_key ADD expires_at timestamptz")
    op.execute("CREATE INDEX api_key_by_expiry ON api_key (expires_at) WHERE expires_at IS NOT NULL")
    op.execute(
        """CREATE TABLE actor_name (
               actor text COLLATE "C" PRIMARY KEY,
               tenant_id text COLLATE "C" REFERENCES tenant,
               name text NOT NULL,
               saved_at timestamptz NOT NULL)"""
    )
    op.execute("CREATE INDEX actor_name_by_tenant ON actor_name (tenant_id)")
    op.execute("CREATE INDEX actor_name_by_age ON actor_name (saved_at)")
    op.execute("CREATE INDEX audit_entry_by_actor ON audit_entry (actor, tenant_id, audit_id)")
    op.execute("CREATE INDEX audit_entry_by_time ON audit_entry USING brin (at)")
