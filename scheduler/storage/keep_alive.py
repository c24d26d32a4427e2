"""Pacing an evaluation inside a transaction, which Postgres and the other workers end if it seems to have stalled."""

from functools import partial

from psycopg.pq import TransactionStatus

from scheduler.pacing import Pacer
from scheduler.storage.database import Connection


def pacer_for(conn: Connection, tenant_id: str) -> Pacer:
    """Return a pacer that uses the connection now and then, for as long as it evaluates."""
    return Pacer(tenant_id, partial(keep_alive, conn))


async def keep_alive(conn: Connection) -> None:
    if conn.info.transaction_status is TransactionStatus.INTRANS:  # not in the middle of a statement
        await conn.execute("SELECT 1")
