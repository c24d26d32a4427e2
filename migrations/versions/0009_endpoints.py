"""Adds granted hosts, a target's credentials and limits, and the start of an attempt's failed answer."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("ALTER TABLE tenant ADD granted_hosts text[] NOT NULL DEFAULT '{}'")
    op.execute(
        """ALTER TABLE target
            ADD auth bytea,
            ADD pending_auth bytea,
            ADD tls bytea,
            ADD pending_tls bytea,
            ADD verified_by_grant boolean NOT NULL DEFAULT false,
            ADD rate_per_s double precision,
            ADD max_inflight integer,
            ADD retry_statuses smallint[] NOT NULL DEFAULT '{}',
            ADD slowed_until timestamptz,
            ADD slowdown_cause text CHECK (slowdown_cause IN ('retry_after', 'no_token'))"""
    )
    op.execute("ALTER TABLE attempt ADD response bytea")
