"""Finding and ending the transactions of processes that have stopped talking to Postgres.

Postgres's own time-outs are not enough. None ends a `COPY`, and all follow its wall clock, so they are put off by as
much as that clock steps back. For the same reason, a state that dates from the future counts as old here.
"""

from scheduler.storage.database import Connection, fetch_column, fetch_value

# A connection's name tells its process, except that all relays share one name, and so do all `streams`.
_SESSIONS = """
    SELECT pid, xact_start IS NOT NULL AS in_transaction, wait_event IN ('ClientRead', 'ClientWrite') AS awaits_client,
           abs(extract(epoch FROM now() - state_change))::float8 AS unchanged_s,
           abs(extract(epoch FROM now() - query_start))::float8 AS silent_s,
           CASE WHEN application_name ~ '^duecourse (relay|streams)$' THEN pid::text ELSE application_name END AS client
      FROM pg_stat_activity
     WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()
       AND application_name ~ '^duecourse ((api|worker|commands|process) .*|relay|streams)$'"""


async def longest_silence_s(conn: Connection) -> float:
    """Return the longest time since an open transaction began a statement. No client has stalled for longer."""
    sql = f"SELECT max(greatest(silent_s, unchanged_s)) FROM ({_SESSIONS}) session WHERE in_transaction"
    return float(await fetch_value(conn, sql) or 0)


async def end(conn: Connection, stalled_s: float, reply_s: float) -> int:
    """End all transactions of each stalled client, and return how many.

    A client has stalled if it has kept a transaction waiting for `stalled_s`. It may have frozen while its statement
    waited for a lock, so `reply_s` is enough if it has begun no statement on any connection for `stalled_s`.

    Left to their time-outs they would go one after another, each taking over the locks that it had waited for.
    """
    ended = await fetch_column(
        conn,
        f"""WITH session AS MATERIALIZED ({_SESSIONS})
            SELECT pg_terminate_backend(pid) FROM session WHERE in_transaction AND client IN (
              SELECT client FROM session GROUP BY client
              HAVING max(unchanged_s) FILTER (WHERE in_transaction AND awaits_client)
                     > CASE WHEN min(silent_s) > %(stalled)s THEN %(reply)s ELSE %(stalled)s END)""",
        {"stalled": stalled_s, "reply": reply_s},
    )
    return len(ended)
