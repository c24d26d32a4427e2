"""`partition_lease` and `worker`. Leases always run on the database's real clock.

A transaction that decides or claims holds `FOR KEY SHARE` on its partitions' rows. That does not block a renewal, but
a change of owner takes `FOR UPDATE`, and so waits until every such transaction has ended.
"""

from collections.abc import Collection

from scheduler.storage.database import Connection, fetch_all, fetch_column, fetch_value

_UNTIL = "clock_timestamp() + make_interval(secs => %(ttl)s)"
_FUTURE = "expires_at > clock_timestamp() + interval '12 s'"  # a lease lasts 8 s


def application_of(owner_id: str) -> str:
    """Return the name of a worker's connections, by which its successor finds them."""
    return f"worker {owner_id}"


async def renew(
    conn: Connection, owner_id: str, tzdata_version: str, abilities: Collection[str], ttl_s: float
) -> list[int]:
    """Record that the worker is alive, extend its leases, and return the partitions that it still owns."""
    return await fetch_column(
        conn,
        f"""WITH alive AS (
              INSERT INTO worker (owner_id, tzdata_version, abilities, started_at, expires_at)
              VALUES (%(owner)s, %(tzdata)s, %(abilities)s, now(), {_UNTIL})
                  ON CONFLICT (owner_id) DO UPDATE SET expires_at = excluded.expires_at)
            UPDATE partition_lease SET expires_at = {_UNTIL}
             WHERE partition_id >= 0 AND owner_id = %(owner)s AND expires_at > clock_timestamp()
         RETURNING partition_id""",
        {"owner": owner_id, "tzdata": tzdata_version, "abilities": list(abilities), "ttl": ttl_s},
    )


async def flush_log(conn: Connection, owner_id: str) -> None:
    """Commit a write that changes nothing, so that Postgres flushes all the log that open transactions have written."""
    await conn.execute("UPDATE worker SET expires_at = expires_at WHERE owner_id = %s", [owner_id])


async def survey(conn: Connection) -> tuple[list[str], list[int], bool]:
    """Return the active workers, the partitions without an owner, and whether any lease is from the future."""
    sql = f"""SELECT ARRAY(SELECT owner_id FROM worker WHERE active AND expires_at > now() ORDER BY owner_id),
                     ARRAY(SELECT partition_id FROM partition_lease WHERE expires_at <= now() ORDER BY partition_id),
                     EXISTS (SELECT FROM partition_lease WHERE {_FUTURE})
                     OR EXISTS (SELECT FROM worker WHERE {_FUTURE})"""
    workers, free, from_the_future = (await fetch_all(conn, sql))[0]
    return workers, free, from_the_future


async def from_the_future(conn: Connection) -> list[int]:
    """Return the partitions whose lease runs for longer than any is granted for."""
    return await fetch_column(conn, f"SELECT partition_id FROM partition_lease WHERE {_FUTURE} ORDER BY partition_id")


async def end_from_the_future(conn: Connection, successor: str) -> int:
    """End the other workers' leases from the future, and return how many there were. A live owner takes new ones."""
    await conn.execute(f"DELETE FROM worker WHERE {_FUTURE} AND owner_id <> %s", [successor])
    sql = f"UPDATE partition_lease SET expires_at = 'epoch' WHERE {_FUTURE} AND owner_id IS DISTINCT FROM %s"
    return (await conn.execute(sql, [successor])).rowcount


async def lock_other_active_workers(conn: Connection, owner_id: str) -> list[frozenset[str]]:
    """Return the other active workers' abilities, and keep them active until this transaction ends."""
    await conn.execute("SELECT pg_advisory_xact_lock(hashtext('duecourse active workers'))")
    sql = "SELECT abilities FROM worker WHERE active AND expires_at > now() AND owner_id <> %s"
    return [frozenset(abilities) for abilities in await fetch_column(conn, sql, [owner_id])]


async def set_active(conn: Connection, owner_id: str, active: bool) -> None:
    await conn.execute("UPDATE worker SET active = %s WHERE owner_id = %s", [active, owner_id])


async def end_lapsed_owners(conn: Connection, successor: str) -> None:
    """End the open transactions of workers whose leases ran out. One frozen in mid-COPY outlives every time-out."""
    await conn.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = current_user AND xact_start IS NOT NULL
              AND application_name = ANY(ARRAY(
                SELECT DISTINCT 'duecourse worker ' || owner_id FROM partition_lease
                 WHERE expires_at <= now() AND owner_id <> %s))""",
        [successor],
    )


async def acquire(conn: Connection, owner_id: str, count: int, ttl_s: float, epsilon_ms: int) -> list[int]:
    return await fetch_column(
        conn,
        f"""UPDATE partition_lease SET owner_id = %(owner)s, expires_at = {_UNTIL}, epsilon_ms_at_grant = %(epsilon)s
             WHERE partition_id = ANY(ARRAY(
               SELECT partition_id FROM partition_lease WHERE expires_at <= now()
                ORDER BY partition_id LIMIT %(count)s FOR UPDATE SKIP LOCKED))
         RETURNING partition_id""",
        {"owner": owner_id, "count": count, "ttl": ttl_s, "epsilon": epsilon_ms},
    )


async def release(conn: Connection, owner_id: str, partitions: Collection[int]) -> None:
    await conn.execute(
        """UPDATE partition_lease SET owner_id = NULL, expires_at = 'epoch' WHERE partition_id = ANY(ARRAY(
             SELECT partition_id FROM partition_lease WHERE owner_id = %s AND partition_id = ANY(%s)
              ORDER BY partition_id FOR UPDATE))""",
        [owner_id, list(partitions)],
    )


async def forget_workers(conn: Connection, leaving: str | None = None) -> None:
    await conn.execute("DELETE FROM worker WHERE owner_id = %s OR expires_at < now() - interval '1 hour'", [leaving])


async def lock_owned(conn: Connection, owner_id: str, partitions: Collection[int]) -> set[int]:
    """Return those of the partitions that this worker owns, and keep their owner until the transaction ends."""
    owned = await fetch_value(
        conn,
        """SELECT ARRAY(SELECT partition_id FROM partition_lease
                         WHERE partition_id = ANY(%s::smallint[]) AND owner_id = %s
                           AND expires_at > clock_timestamp() + epsilon_ms_at_grant * interval '1 millisecond'
                         ORDER BY partition_id FOR KEY SHARE)""",
        ["{" + ",".join(map(str, partitions)) + "}", owner_id],
    )
    return set(owned)
