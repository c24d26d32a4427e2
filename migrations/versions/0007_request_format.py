"""Adds a target's method, body and content type. Stored targets go on getting the envelope, webhooks by POST."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    methods, bodies = "('POST', 'PUT', 'PATCH', 'DELETE', 'GET')", "('envelope', 'payload')"
    op.execute(
        f"""ALTER TABLE target
            ADD method text NOT NULL DEFAULT 'POST' CHECK (method IN {methods}),
            ADD body text NOT NULL DEFAULT 'envelope' CHECK (body IN {bodies}),
            ADD content_type text,
            ADD pending_method text CHECK (pending_method IN {methods}),
            ADD pending_body text CHECK (pending_body IN {bodies}),
            ADD pending_content_type text"""
    )
    op.execute("UPDATE target SET pending_body = body, pending_method = method WHERE pending_endpoint IS NOT NULL")
