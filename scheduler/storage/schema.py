"""Bringing a database to the current schema, and refusing one that is at another."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

import migrations.versions
from scheduler.storage.connection import connect, unreachable
from schemas.errors import Misconfigured, headline

MINIMUM_SERVER = 150000


def known_revisions() -> list[str]:
    """Return the revisions, newest first. Reading them from the file names spares every process Alembic's import."""
    names = (module.name for module in pkgutil.iter_modules(migrations.versions.__path__))
    return sorted((name.partition("_")[0] for name in names), reverse=True)


def migrate(database_url: str) -> str:
    """Upgrade in one transaction, and return the revision. A second caller waits and then finds nothing to do."""
    import sqlalchemy as sa
    from alembic import command
    from alembic.config import Config

    with _in_one_line("migrate the database"), connect(database_url, "migrate") as raw:
        if raw.info.server_version < MINIMUM_SERVER:
            raise Misconfigured(f"Postgres 15 or later is needed; this is {raw.info.server_version // 10000}")
        raw.execute("SELECT pg_advisory_lock(hashtext('duecourse migrate'))")
        _refuse_unknown(stored_revision(raw))
        raw.autocommit = False
        engine = sa.create_engine("postgresql+psycopg://", creator=lambda: raw, poolclass=sa.StaticPool)
        with engine.begin() as connection:
            config = Config()
            config.set_main_option("script_location", "migrations:")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    return known_revisions()[0]


def check_schema(database_url: str) -> None:
    with _in_one_line("read the database's schema"), connect(database_url, "check") as connection:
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


@contextmanager
def _in_one_line(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        refusal = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's errors
        if not isinstance(refusal, psycopg.Error):
            raise
        if isinstance(refusal, psycopg.OperationalError) and (refusal.sqlstate or "08").startswith(("08", "57P")):
            raise unreachable(refusal) from None  # the connection was lost, which is no fault of the schema
        cause = headline(refusal)
        if isinstance(refusal, psycopg.errors.InsufficientPrivilege):
            cause += "; the role in DUECOURSE_DATABASE_URL must own the database"
        raise Misconfigured(f"cannot {task}: {cause}") from None


def _refuse_unknown(stored: str | None) -> None:
    if stored is not None and stored not in known_revisions():
        raise Misconfigured(
            f"the database is at schema {stored}, which this release does not know; "
            "upgrade Duecourse to the release that migrated it, or restore a backup from before that"
        )
