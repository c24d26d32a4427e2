"""The `person_session` table: the people who have signed in through the provider."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, as_json, fetch_row

MAX_PER_PERSON = 100


class Session(NamedTuple):
    actor: str
    name: str
    claims: dict[str, list[str]]
    refresh_token: bytes | None  # encrypted with the session's own token, which is not stored
    vouched_until: datetime  # after this, the provider must be asked again
    expires_at: datetime


_COLUMNS = ", ".join(Session._fields)


def _values(token_hash: bytes, session: Session) -> dict[str, object]:
    return {**session._asdict(), "claims": as_json(session.claims), "token_hash": token_hash}


async def find(conn: Connection, token_hash: bytes) -> Session | None:
    return await fetch_row(Session, conn, f"SELECT {_COLUMNS} FROM person_session WHERE token_hash = %s", [token_hash])


async def insert(conn: Connection, token_hash: bytes, session: Session) -> None:
    """Add a session, and end that person's oldest ones beyond the limit."""
    await conn.execute(
        """DELETE FROM person_session WHERE token_hash IN (
               SELECT token_hash FROM person_session WHERE actor = %s ORDER BY expires_at DESC OFFSET %s)""",
        [session.actor, MAX_PER_PERSON - 1],
    )
    await conn.execute(
        f"""INSERT INTO person_session (token_hash, {_COLUMNS}) VALUES (%(token_hash)s, %(actor)s, %(name)s,
                %(claims)s::jsonb, %(refresh_token)s, %(vouched_until)s, %(expires_at)s)""",
        _values(token_hash, session),
    )


async def claim_renewal(conn: Connection, token_hash: bytes, seen: Session, for_s: int) -> bool:
    """Become the only one to renew a session, since a provider may accept a refresh token only once."""
    cursor = await conn.execute(
        """UPDATE person_session SET renewing_until = now() + %s * interval '1 second'
            WHERE token_hash = %s AND vouched_until = %s AND (renewing_until IS NULL OR renewing_until < now())""",
        [for_s, token_hash, seen.vouched_until],
    )
    return cursor.rowcount > 0


async def end_renewal(conn: Connection, token_hash: bytes, session: Session) -> None:
    await conn.execute(
        """UPDATE person_session SET name = %(name)s, claims = %(claims)s::jsonb, refresh_token = %(refresh_token)s,
                  vouched_until = %(vouched_until)s, renewing_until = NULL WHERE token_hash = %(token_hash)s""",
        _values(token_hash, session),
    )


async def delete(conn: Connection, token_hash: bytes) -> None:
    await conn.execute("DELETE FROM person_session WHERE token_hash = %s", [token_hash])


async def expire(conn: Connection, now: datetime) -> None:
    await conn.execute("DELETE FROM person_session WHERE expires_at < %s", [now])
