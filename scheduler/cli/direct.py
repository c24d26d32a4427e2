"""Access to the database for the operator's commands that need no running API."""

import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from scheduler.operations.transactions import Resources

T = TypeVar("T")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_since(_ctx: click.Context, _param: click.Parameter, text: str | None) -> datetime | None:
    """Parse a time, a date or an age. A time without an offset is in UTC."""
    if text is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,4})([smhdw])", text):
        return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _UNITS[age[2]])
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a time (2027-01-05T09:00Z), a date or an age (36h)") from None


def with_resources(job: Callable[["Resources"], Awaitable[T]], *, needs_keys: bool = False) -> T:
    import asyncio

    import psycopg

    from scheduler.key_ring import KeyRing
    from scheduler.operations.installation import history_kept
    from scheduler.operations.transactions import Resources
    from scheduler.settings import load_settings
    from scheduler.storage import installation
    from scheduler.storage.connection import unreachable
    from scheduler.storage.database import Database
    from scheduler.storage.schema import check_schema

    settings = load_settings()
    key_ring = KeyRing(settings.key_ring() if needs_keys else [])
    check_schema(settings.dsn())

    async def run() -> T:
        async with Database(settings.dsn(), "command", size=2) as database:
            resources = Resources(database, key_ring, timedelta(days=settings.history_days))
            async with database.connection() as conn:
                recorded, now = await installation.settings(conn), await resources.clock.now(conn)
            resources.history = history_kept(recorded, now, resources.history)
            return await job(resources)

    try:
        return asyncio.run(run())
    except psycopg.OperationalError as error:
        raise unreachable(error) from None
