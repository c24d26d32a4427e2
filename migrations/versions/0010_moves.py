"""Add the revisions of calendars, and what schedules need to move runs. Each calendar is its first known revision."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0010"
down_revision = "0009"

_NAME = sa.Text(collation="C")
_TIME = sa.DateTime(timezone=True)

EXTEND_HISTORY_ROW = r"""
DO $$ BEGIN
  EXECUTE 'CREATE OR REPLACE VIEW history_row AS ' || regexp_replace(
    pg_get_viewdef('history_row'), '\s+FROM fire f;$', ', f.moved_from FROM fire f');
END $$
"""


def upgrade() -> None:
    op.add_column("calendar", sa.Column("revision_id", sa.BigInteger, sa.Identity(), nullable=False))
    op.create_index("calendar_by_revision", "calendar", ["revision_id"], unique=True)
    create_calendar_revision()
    create_trigger_placement()

    op.add_column("trigger_version", sa.Column("on_excluded", sa.Text, nullable=False, server_default="skip"))
    op.add_column("trigger_version", sa.Column("offset_days", sa.Integer, nullable=False, server_default="0"))
    op.add_column("trigger_version", sa.Column("placed", sa.Boolean, nullable=False, server_default="false"))
    op.execute(
        """ALTER TABLE trigger_version ADD CONSTRAINT trigger_version_on_excluded_check
           CHECK (on_excluded IN ('skip', 'next', 'previous', 'modified_next', 'modified_previous'))"""
    )

    for table in ("open_run", "fire"):
        op.add_column(table, sa.Column("moved_from", _TIME))
    op.execute(EXTEND_HISTORY_ROW)


def create_calendar_revision() -> None:
    op.create_table(
        "calendar_revision",
        sa.Column("revision_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("tenant_id", _NAME, sa.ForeignKey("tenant.tenant_id"), nullable=False),
        sa.Column("partition_id", sa.SmallInteger, nullable=False),
        sa.Column("name", _NAME, nullable=False),
        sa.Column("content", JSONB, nullable=False),
        sa.Column("description", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.Column("superseded_at", _TIME, nullable=False),
        sa.Column("stored_bytes", sa.Integer, nullable=False),
        sa.Column("vacated", sa.Boolean, nullable=False, server_default="false"),
    )
    op.execute("CREATE INDEX calendar_revision_by_name ON calendar_revision (tenant_id, name, revision_id)")
    op.execute("CREATE INDEX calendar_revision_by_age ON calendar_revision (superseded_at)")
    op.execute("CREATE INDEX calendar_revision_to_vacate ON calendar_revision (tenant_id) WHERE NOT vacated")


def create_trigger_placement() -> None:
    op.create_table(
        "trigger_placement",
        sa.Column("placement_id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("trigger_id", sa.Uuid, sa.ForeignKey("trigger.trigger_id", ondelete="CASCADE"), nullable=False),
        sa.Column("version_id", sa.Uuid, nullable=False),
        sa.Column("effective_at", _TIME),
        sa.Column("replaced_at", _TIME),
        sa.Column("revision_ids", ARRAY(sa.BigInteger), nullable=False),
        sa.Column("carried", JSONB, nullable=False),
    )
    for name, definition in {
        "by_trigger": "(trigger_id, version_id, placement_id)",
        "by_age": "(replaced_at) WHERE replaced_at IS NOT NULL",
        "current": "USING gin (revision_ids) WHERE replaced_at IS NULL",
        "replaced": "USING gin (revision_ids) WHERE replaced_at IS NOT NULL",
    }.items():
        op.execute(f"CREATE INDEX trigger_placement_{name} ON trigger_placement {definition}")
