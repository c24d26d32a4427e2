"""What actors are called: a person's name, or a key's description. Everything else stores only the actor."""

from collections.abc import Collection
from datetime import datetime

from scheduler.storage.database import Connection


def name_sql(actor: str) -> str:
    """Return an SQL expression for the name of the actor in the column `actor`, or null.

    A key's description is read from the key while that exists, and is copied to `actor_name` when it is removed.
    """
    return f"""CASE WHEN starts_with({actor}, 'key:') OR starts_with({actor}, 'user:') THEN coalesce(
        (SELECT named.name FROM actor_name named WHERE named.actor = {actor} COLLATE "C"),
        (SELECT keyed.description FROM api_key keyed WHERE keyed.key_id = substr({actor}, 5) COLLATE "C")) END"""


async def of(conn: Connection, actors: Collection[str]) -> dict[str, str]:
    """Return the names of those of the actors that have one."""
    named = [actor for actor in set(actors) if ":" in actor]
    if not named:
        return {}
    cursor = await conn.execute(f"SELECT asked, {name_sql('asked')} FROM unnest(%s::text[]) asked", [named])
    return {actor: name for actor, name in await cursor.fetchall() if name}


async def called(conn: Connection, tenant_id: str, name: str) -> list[str]:
    """Return the people, and the tenant's keys, that have this name in any case."""
    cursor = await conn.execute(
        """SELECT actor FROM actor_name WHERE lower(name) = lower(%(name)s) AND tenant_id IS NULL
           UNION SELECT actor FROM actor_name WHERE lower(name) = lower(%(name)s) AND tenant_id = %(tenant)s
           UNION SELECT 'key:' || key_id FROM api_key
                  WHERE lower(description) = lower(%(name)s) AND tenant_id = %(tenant)s""",
        {"name": name, "tenant": tenant_id},
    )
    return [actor for (actor,) in await cursor.fetchall()]


async def save_person(conn: Connection, actor: str, name: str, now: datetime, *, replace: bool) -> None:
    """Record a person's name. Without `replace`, a name that is already known stays."""
    await conn.execute(
        """INSERT INTO actor_name (actor, name, saved_at) VALUES (%s, %s, %s) ON CONFLICT (actor) DO UPDATE
              SET saved_at = excluded.saved_at, name = CASE WHEN %s THEN excluded.name ELSE actor_name.name END""",
        [actor, name, now, replace],
    )


async def expire(conn: Connection, before: datetime, limit: int) -> int:
    """Delete up to `limit` names that were saved before that time, and that no audit entry needs."""
    cursor = await conn.execute(
        """DELETE FROM actor_name WHERE saved_at < %(before)s AND actor = ANY(ARRAY(
               SELECT actor FROM actor_name named WHERE saved_at < %(before)s
                  AND NOT EXISTS (SELECT FROM audit_entry WHERE actor = named.actor COLLATE "default")
                LIMIT %(limit)s))""",
        {"before": before, "limit": limit},
    )
    return cursor.rowcount
