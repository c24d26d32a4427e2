"""Lets an edit update its schedule's row in place, without new entries in any index."""

from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.execute("CREATE UNIQUE INDEX trigger_version_of_trigger ON trigger_version (version_id, trigger_id)")
    op.execute("ALTER TABLE trigger DROP CONSTRAINT trigger_current_version_fkey")
    # NOT VALID, so that a damaged row, which `verify` reports, cannot stop the upgrade. Every write is checked.
    op.execute(
        """ALTER TABLE trigger ADD CONSTRAINT trigger_current_version_fkey FOREIGN KEY (current_version, trigger_id)
           REFERENCES trigger_version (version_id, trigger_id) DEFERRABLE INITIALLY DEFERRED NOT VALID"""
    )
    op.execute("DROP INDEX trigger_by_version")
