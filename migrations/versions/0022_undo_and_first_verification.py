"""Adds what bulk jobs know of a schedule's pause, and the hold that ends with a target's verification."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.execute("ALTER TABLE trigger ADD pause_job_id uuid, ADD pause_is_earlier boolean NOT NULL DEFAULT false")
    op.execute("ALTER TABLE target ADD held_until_verified boolean NOT NULL DEFAULT false")
