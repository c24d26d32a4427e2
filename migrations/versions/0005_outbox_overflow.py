"""Adds the table in which workers tell the API which tenants hold too much of the outbox."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute('CREATE TABLE outbox_overflow (tenant_id text COLLATE "C" PRIMARY KEY, partition_id smallint NOT NULL)')
