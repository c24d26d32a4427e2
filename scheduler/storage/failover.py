"""Recording which Postgres server is in use and when it started, so that a failover is noticed.

A server that has taken over, or has started from a snapshot, may lack platform events that were applied before. It is
told from its predecessor by its start time, which every kind of Postgres gives to any role. A plain restart looks the
same, and costs the few seconds in which the projections confirm that they are current.
"""

from scheduler.storage.database import Connection, fetch_value

WAIT_AT_MOST_S = 60

# Two rows of `service_switch`: when the known server started, and when a worker first saw it.
_STARTED = "'server_started'"
_NOTICED = "'server_noticed'"

# A condition that is true from a new server's first transaction until every group has been current on it.
AWAITING_PROJECTIONS = f"""EXISTS (
    SELECT FROM service_switch started, service_switch noticed, projection_progress
     WHERE started.name = {_STARTED} AND noticed.name = {_NOTICED}
       AND (started.since <> pg_postmaster_start_time()
            OR (coalesce(current_at < noticed.since, true)
                AND clock_timestamp() BETWEEN noticed.since AND noticed.since + interval '{WAIT_AT_MOST_S} s')))"""


async def record_server(conn: Connection) -> None:
    """Start the wait if the server is not the one on record. A database's first server starts no wait."""
    await conn.execute(
        f"""WITH changed AS (
              INSERT INTO service_switch AS s (name, since) SELECT {_STARTED}, pg_postmaster_start_time()
               WHERE NOT EXISTS (
                 SELECT FROM service_switch WHERE name = {_STARTED} AND since = pg_postmaster_start_time())
                  ON CONFLICT (name) DO UPDATE SET since = excluded.since WHERE s.since <> excluded.since
           RETURNING true)
            INSERT INTO service_switch (name, since) SELECT {_NOTICED}, 'epoch' FROM changed
                ON CONFLICT (name) DO UPDATE SET since = clock_timestamp()"""
    )


async def awaiting_projections(conn: Connection) -> bool:
    return bool(await fetch_value(conn, f"SELECT {AWAITING_PROJECTIONS}"))
