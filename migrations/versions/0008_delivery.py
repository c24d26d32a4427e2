"""Adds a version's delivery and its payload's encoding. Stored versions have no delivery, and a JSON payload."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE trigger_version
           ADD payload_encoding text NOT NULL DEFAULT 'json' CHECK (payload_encoding IN ('json', 'text', 'base64')),
           ADD delivery_ref bytea,
           ADD delivery_bytes integer NOT NULL DEFAULT 0"""
    )
