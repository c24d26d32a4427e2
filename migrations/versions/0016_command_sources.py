"""Note where each tenant's commands come from, and which targets have passed a challenge."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.execute(
        """CREATE TABLE command_source (
             tenant_id text COLLATE "C", partition integer, PRIMARY KEY (tenant_id, partition))"""
    )
    op.execute(
        """INSERT INTO command_source
           SELECT DISTINCT tenant_id, command_partition FROM due_index_row WHERE command_partition IS NOT NULL"""
    )
    op.execute("ALTER TABLE due_index_row DROP command_partition")
    op.execute("ALTER TABLE command_position ADD advanced_at timestamptz NOT NULL DEFAULT 'epoch'")
    op.execute("ALTER TABLE target ADD passed_challenge boolean NOT NULL DEFAULT false")
