"""`service_switch`: the conditions that apply to the whole service, and since when."""

from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_row, fetch_value
from scheduler.storage.failover import AWAITING_PROJECTIONS

_DISPATCH_HELD = "dispatch_held"
_AWAITING_PROJECTIONS = "awaiting_projections"
_BACKED_UP = "backed_up"
_RESTORED = "restored"


class LostPeriod(NamedTuple):
    after: datetime | None  # None if the time of the backup is not known
    through: datetime


async def dispatch_held(conn: Connection) -> bool:
    """Return whether runs must wait: for the operator, or for the projections after a failover."""
    sql = f"SELECT EXISTS (SELECT FROM service_switch WHERE name = %s) OR {AWAITING_PROJECTIONS}"
    return bool(await fetch_value(conn, sql, [_DISPATCH_HELD]))


async def held_by_operator(conn: Connection) -> bool:
    return bool(await fetch_value(conn, "SELECT true FROM service_switch WHERE name = %s", [_DISPATCH_HELD]))


async def set_dispatch_held(conn: Connection, held: bool) -> None:
    if held:
        await conn.execute("INSERT INTO service_switch (name) VALUES (%s) ON CONFLICT DO NOTHING", [_DISPATCH_HELD])
    else:
        await conn.execute("DELETE FROM service_switch WHERE name = %s", [_DISPATCH_HELD])


async def note_restore(conn: Connection, backed_up_at: datetime, stopped_at: datetime) -> None:
    """Record the period whose records the backup lacks. It begins no later than that of an earlier restore."""
    sql = "INSERT INTO service_switch AS s (name, since) VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET since ="
    await conn.execute(f"{sql} least(s.since, excluded.since)", [_BACKED_UP, backed_up_at])
    await conn.execute(f"{sql} excluded.since", [_RESTORED, stopped_at])


async def lost_period(conn: Connection) -> LostPeriod | None:
    """Return the period in which a restore may have lost records of runs."""
    sql = """SELECT (SELECT since FROM service_switch WHERE name = %s) AS after, since AS through
               FROM service_switch WHERE name = %s"""
    return await fetch_row(LostPeriod, conn, sql, [_BACKED_UP, _RESTORED])


async def await_projections(conn: Connection, now: datetime, shared_for: timedelta) -> datetime:
    """Return when the wait for the projections began, for a worker that has just gained partitions.

    It joins a recent wait that the projections have not yet answered, unless all the workers are new.
    """
    began: datetime = await fetch_value(
        conn,
        """INSERT INTO service_switch AS s (name, since) VALUES (%(name)s, %(now)s)
               ON CONFLICT (name) DO UPDATE SET since = CASE
                 WHEN s.since BETWEEN %(earliest)s AND %(now)s
                  AND EXISTS (SELECT FROM projection_progress WHERE coalesce(current_at < s.since, true))
                  AND EXISTS (SELECT FROM worker WHERE expires_at > now() AND started_at < now() - interval '3 s')
                 THEN s.since ELSE excluded.since END
           RETURNING since""",
        {"name": _AWAITING_PROJECTIONS, "now": now, "earliest": now - shared_for},
    )
    return began
