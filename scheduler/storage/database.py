"""The connection pool, the clock, and the ways in which statements are run."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import orjson
import psycopg
from psycopg.rows import class_row
from psycopg.types.json import set_json_dumps, set_json_loads
from psycopg.types.string import TextLoader
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from scheduler.storage.connection import conninfo, with_host_first
from schemas.postgres import WRITE_PROBE, connection_failure

if TYPE_CHECKING:
    from sqlalchemy import ClauseElement, Dialect

T = TypeVar("T")
Connection = psycopg.AsyncConnection[tuple[Any, ...]]
Parameters = Sequence[Any] | Mapping[str, Any] | None

# The statistics of a queue are always stale, so the planner is told to use the indexes.
# The time-out makes a frozen process let go of its locks.
SESSION = """
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET jit = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET idle_in_transaction_session_timeout = '12s'; SET default_transaction_isolation = 'read committed'
"""


class Clock(Protocol):
    async def now(self, conn: Connection) -> datetime: ...


class DatabaseClock:
    """The one clock that all processes agree on."""

    async def now(self, conn: Connection) -> datetime:
        moment: datetime = await fetch_value(conn, "SELECT clock_timestamp()")
        return moment


async def _configure(lock_wait_s: float | None, conn: Connection) -> None:
    conn.adapters.register_loader("uuid", TextLoader)
    set_json_loads(orjson.loads, conn)
    set_json_dumps(orjson.dumps, conn)
    await conn.execute(SESSION)
    if lock_wait_s:
        await conn.execute(f"SET lock_timeout = {round(lock_wait_s * 1000)}")


def _connection_class(failures: deque[str]) -> type[Connection]:
    """Return a class for one pool's connections, which tries first the host that last answered.

    It also keeps why its last attempt failed, because the pool reports only that it waited.
    """
    hosts: dict[str, Any] = {}

    class PoolConnection(Connection):
        @classmethod
        async def connect(cls, conninfo: str = "", **kwargs: Any) -> Self:
            try:
                conn = await super().connect(conninfo, **(kwargs | hosts))
            except psycopg.OperationalError as error:
                failures.append(connection_failure(error))
                raise
            failures.clear()
            hosts.update(with_host_first(conninfo, conn.info.host, conn.info.port))
            return conn

    return PoolConnection


class Database:
    """A connection pool that outlives an outage or a failover. UUIDs are read as text."""

    def __init__(
        self, database_url: str, application: str, size: int = 8, lock_wait_s: float | None = None, min_size: int = 2
    ) -> None:
        self.conninfo = conninfo(database_url, application)
        self._last_failure: deque[str] = deque(maxlen=1)
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            self.conninfo,
            connection_class=_connection_class(self._last_failure),
            min_size=min_size,
            max_size=size,
            open=False,
            timeout=5,
            reconnect_timeout=2,
            configure=partial(_configure, lock_wait_s),
            # A prepared statement would keep the plan that it got while its queue was empty.
            kwargs={"autocommit": True, "prepare_threshold": None, "client_encoding": "UTF8"},
        )

    async def __aenter__(self) -> "Database":
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close(timeout=2)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Lend a connection on which each statement commits by itself."""
        try:
            conn = await self._pool.getconn()
        except PoolTimeout as error:
            raise PoolTimeout(*self._last_failure or error.args) from None
        try:
            yield conn
        except psycopg.errors.ReadOnlySqlTransaction:
            await conn.close()
            raise psycopg.OperationalError("the server has become read-only") from None
        finally:
            lost = conn.closed
            await self._pool.putconn(conn)
            if lost:
                await self._pool.drain()  # the idle ones lead to the same server

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as conn, conn.transaction():
            yield conn


async def require_writable(conn: Connection) -> None:
    """Raise if the server has become read-only. For a connection that may go long without a write."""
    await conn.execute(WRITE_PROBE)


async def is_waited_for(conn: Connection) -> bool:
    """Return whether another session waits for a lock that this one holds."""
    sql = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))"
    return bool(await fetch_value(conn, sql))


def savepoint(conn: Connection) -> AbstractAsyncContextManager[object]:
    return conn.transaction()


def rolled_back(conn: Connection) -> AbstractAsyncContextManager[object]:
    """Open a savepoint that is always rolled back."""
    return conn.transaction(force_rollback=True)


async def fetch_by_scan(conn: Connection, sql: str, parameters: Parameters) -> list[Any]:
    """Return the first column of a query that reads a whole table, which is many times slower through an index."""
    async with rolled_back(conn):
        await conn.execute("SET LOCAL enable_seqscan = on; SET LOCAL max_parallel_workers_per_gather = 0")
        return await fetch_column(conn, sql, parameters)


async def fetch_all(conn: Connection, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
    return await (await conn.execute(sql, parameters)).fetchall()


async def fetch_rows(
    kind: type[T], conn: Connection, query: "str | ClauseElement", parameters: Parameters = None
) -> list[T]:
    """Return each row as a `kind`, whose fields are matched to the columns by name.

    The query is SQL, or a statement built with SQLAlchemy.
    """
    if not isinstance(query, str):
        compiled = query.compile(dialect=_dialect(), compile_kwargs={"render_postcompile": True})
        query, parameters = str(compiled), compiled.params
    return await (await conn.cursor(row_factory=class_row(kind)).execute(query, parameters)).fetchall()


async def fetch_row(kind: type[T], conn: Connection, sql: str, parameters: Parameters = None) -> T | None:
    """Return the first row as a `kind`, or None."""
    return next(iter(await fetch_rows(kind, conn, sql, parameters)), None)


async def fetch_column(conn: Connection, sql: str, parameters: Parameters = None) -> list[Any]:
    return [row[0] for row in await fetch_all(conn, sql, parameters)]


async def fetch_value(conn: Connection, sql: str, parameters: Parameters = None) -> Any:
    """Return the first column of the first row, or None."""
    rows = await fetch_all(conn, sql, parameters)
    return rows[0][0] if rows else None


@cache
def _dialect() -> "Dialect":
    """Return SQLAlchemy's dialect. It is imported on first use, because a worker builds no statements."""
    from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

    return PGDialect_psycopg()  # type: ignore[no-untyped-call]


async def copy_rows(conn: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    async with conn.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
        for row in rows:
            await copy.write_row(row)


@lru_cache(maxsize=2048)
def time_text(moment: datetime | None) -> str | None:
    """Format a time for COPY. It is cached, because it is a row's main cost and a batch has few distinct times."""
    return moment.isoformat() if moment else None


def as_json(rows: object) -> str:
    """Return JSON text, such as many rows as one parameter of `json_to_recordset`."""
    return orjson.dumps(rows).decode()


def id_array(ids: Iterable[str]) -> str:
    """Return an array literal, which is ten times quicker to send than a list. Only for ids that we generated."""
    return "{" + ",".join(ids) + "}"
