"""Finding and ending the transactions of processes that have stopped talking to Postgres.

Postgres's own time-outs are not enough. None ends a `COPY`, and all follow its wall clock, so they are put off by as
much as that clock steps back. For the same reason, a state that dates from the future counts as old here.
"""

from scheduler.storage.database import Connection, fetch_column, fetch_value

# A connection's name tells its process, except that all relays share one name, and so do all `streams`.
_OPEN_TRANSACTIONS = """
    SELECT pid, wait_event, abs(extract(epoch FROM now() - state_change))::float8 AS unchanged_s,
           CASE WHEN application_name ~ '^duecourse (relay|streams)$' THEN pid::text ELSE application_name END AS client
      FROM pg_stat_activity
     WHERE datname = current_database() AND usename = current_user AND xact_start IS NOT NULL
       AND pid <> pg_backend_pid()
       AND application_name ~ '^duecourse ((api|worker|commands|process) .*|relay|streams)$'"""


async def longest_unchanged_s(conn: Connection) -> float:
    """Return the longest time for which an open transaction has kept its state. No client has stalled for longer."""
    return float(await fetch_value(conn, f"SELECT max(unchanged_s) FROM ({_OPEN_TRANSACTIONS}) open") or 0)


async def end(conn: Connection, stalled_s: float) -> int:
    """End all transactions of each client that has kept one of them waiting for that long, and return how many.

    Left to their time-outs they would go one after another, each taking over the locks that it had waited for.
    """
    ended = await fetch_column(
        conn,
        f"""WITH open AS MATERIALIZED ({_OPEN_TRANSACTIONS})
            SELECT pg_terminate_backend(pid) FROM open WHERE client IN (
              SELECT client FROM open WHERE wait_event IN ('ClientRead', 'ClientWrite') AND unchanged_s > %s)""",
        [stalled_s],
    )
    return len(ended)
