"""Connections to Postgres, and transactions that cannot hang."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

import psycopg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from schemas.errors import Unavailable
from schemas.postgres import connection_failure

TRANSACTION_TIMEOUT_S = 20

# A frozen process must let go of its locks by the time Kafka gives its partitions to another.
_BEGIN_BOUNDED = sa.select(
    sa.func.clock_timestamp(), sa.func.set_config("idle_in_transaction_session_timeout", "10s", True)
)


def open_engine(conninfo: str) -> AsyncEngine:
    return create_async_engine(
        "postgresql+psycopg://",
        async_creator=lambda: psycopg.AsyncConnection.connect(conninfo, client_encoding="UTF8"),
        pool_size=3,
        pool_pre_ping=True,
        hide_parameters=True,
    )


@asynccontextmanager
async def transaction(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    try:
        async with asyncio.timeout(TRANSACTION_TIMEOUT_S), engine.begin() as connection:
            yield connection
    except TimeoutError:
        raise Unavailable(f"a Postgres transaction took more than {TRANSACTION_TIMEOUT_S} s") from None
    except sa.exc.DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):
            await engine.dispose()  # new connections find the writable server
        raise Unavailable(f"Postgres failed: {connection_failure(error.orig)}") from error


async def read_clock(connection: AsyncConnection) -> datetime:
    """Return the database's time, and limit how long this transaction may idle. Call it before taking locks."""
    now: datetime = (await connection.execute(_BEGIN_BOUNDED)).one()[0]
    return now
