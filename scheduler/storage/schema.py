"""Bringing a database to the current schema, and refusing one that is at another."""

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from scheduler.storage.connection import connect
from schemas.errors import Misconfigured

MINIMUM_SERVER = 150000


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "migrations:")
    return config


def known_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def migrate(database_url: str) -> str:
    """Upgrades in one transaction, and returns the revision. A second caller waits and then finds nothing to do."""
    with connect(database_url, "migrate") as raw:
        if raw.info.server_version < MINIMUM_SERVER:
            raise Misconfigured(f"Postgres 15 or later is needed; this is {raw.info.server_version // 10000}")
        raw.execute("SELECT pg_advisory_lock(hashtext('duecourse migrate'))")
        _refuse_unknown(stored_revision(raw))
        raw.autocommit = False
        engine = sa.create_engine("postgresql+psycopg://", creator=lambda: raw, poolclass=sa.StaticPool)
        with engine.begin() as connection:
            config = alembic_config()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    return known_revisions()[0]


def check_schema(database_url: str) -> None:
    with connect(database_url, "check") as connection:
        stored = stored_revision(connection)
    _refuse_unknown(stored)
    if stored != known_revisions()[0]:
        found = f"is at schema {stored}" if stored else "has no schema yet"
        raise Misconfigured(f"the database {found}; run `duecourse migrate`")


def stored_revision(connection: psycopg.Connection) -> str | None:
    if connection.execute("SELECT to_regclass('alembic_version')").fetchall()[0][0] is None:
        return None
    row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    return row[0] if row else None


def _refuse_unknown(stored: str | None) -> None:
    if stored is not None and stored not in known_revisions():
        raise Misconfigured(
            f"the database is at schema {stored}, which this release does not know; "
            "upgrade Duecourse to the release that migrated it, or restore a backup from before that"
        )
