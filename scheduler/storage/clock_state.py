"""`clock_state`: the installation's one record of the database's clock."""

from dataclasses import astuple, fields
from datetime import datetime

from scheduler.decisions.installation.clock_steps import ClockState
from scheduler.storage.database import Connection, fetch_all

_COLUMNS = [field.name for field in fields(ClockState)]


async def read(conn: Connection) -> tuple[ClockState, datetime]:
    """Return the state and the database's time."""
    [(now, *values)] = await fetch_all(conn, f"SELECT clock_timestamp(), {', '.join(_COLUMNS)} FROM clock_state")
    return ClockState(**dict(zip(_COLUMNS, values, strict=True))), now


async def swap(conn: Connection, old: ClockState, new: ClockState) -> bool:
    """Store the new state, unless another process has replaced the old one."""
    cursor = await conn.execute(
        f"""UPDATE clock_state SET {", ".join(f"{name} = %s" for name in _COLUMNS)}
             WHERE generation = %s AND seen_at IS NOT DISTINCT FROM %s""",
        [*astuple(new), old.generation, old.seen_at],
    )
    return cursor.rowcount == 1


async def shift_open_runs(conn: Connection, seconds: float) -> None:
    """Give attempts, jobs and retries the time that they had left before the clock stepped."""
    sql = "UPDATE open_run SET deadline = deadline + make_interval(secs => %s) WHERE deadline IS NOT NULL"
    await conn.execute(sql, [seconds])
    if seconds < 0:
        await conn.execute(
            """UPDATE open_run SET ready_at = greatest(ready_at + make_interval(secs => %s), now())
                WHERE started_at IS NOT NULL AND ready_at > now()""",
            [seconds],
        )
