"""Adds the sessions of people who sign in."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute(
        """CREATE TABLE person_session (
               token_hash bytea PRIMARY KEY,
               actor text COLLATE "C" NOT NULL,
               name text NOT NULL,
               claims jsonb NOT NULL,
               refresh_token bytea,
               vouched_until timestamptz NOT NULL,
               expires_at timestamptz NOT NULL,
               renewing_until timestamptz)"""
    )
    op.execute("CREATE INDEX person_session_by_actor ON person_session (actor)")
    op.execute("CREATE INDEX person_session_by_expiry ON person_session (expires_at)")
