"""The relay's SQL, on two connections.

Postgres ends a session that sits idle in a transaction, but not one that is blocked while sending a result or has
received half of an extended-protocol statement. So the connection that holds shard locks speaks only the simple
protocol and gets only tiny results: wherever its relay freezes, the time-out frees the shards. Bodies come over the
other connection, which locks no shard.
"""

import select
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from relay.low_water_marks import LowWaterMarks, Slice
from schemas.placement import OUTBOX_CHANNEL
from schemas.postgres import WRITE_PROBE, connection_failure

FROZEN_AFTER_S = 10

# A queue's statistics are always stale, and only the primary key gives its rows in order.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;"

_WRITERS = """
SELECT virtualtransaction FROM pg_locks
WHERE relation = pg_get_serial_sequence('outbox', 'id')::regclass
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
"""
_LAST_ID = "SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence('outbox', 'id')::regclass), 0)"

_SLICES = """
unnest(%(shards)s::int[], %(tenants)s::text[], %(marks)s::bigint[]) WITH ORDINALITY AS m (shard, tenant, mark, place)
"""
_IN_SLICE = """
shard = m.shard AND id > m.mark AND destination = ANY (%(destinations)s::text[])
AND CASE WHEN m.tenant IS NULL THEN tenant_id <> ALL (%(separated)s::text[]) ELSE tenant_id = m.tenant END
"""

# With the probe, even an idle relay leaves a server that has become read-only.
_HEADS = f"""{_BY_INDEX} {WRITE_PROBE};
SELECT m.place::int - 1, head.id, extract(epoch FROM clock_timestamp() - head.created_at)::float8
FROM {_SLICES}, LATERAL (SELECT id, created_at FROM outbox WHERE {_IN_SLICE} ORDER BY id LIMIT 1) AS head
"""

# A delete that a crash forgets only repeats events, so its commit need not wait for the disk.
_LOCK = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}
SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_AFTER_S}s';
SET LOCAL statement_timeout = '{FROZEN_AFTER_S}s';
SET LOCAL synchronous_commit = off;
SELECT shard FROM outbox_shard WHERE shard = ANY (%(shards)s::int[])
ORDER BY array_position(%(shards)s::int[], shard::int) LIMIT %(most)s FOR UPDATE SKIP LOCKED
"""

# The time-out ends the read of a frozen relay, whose snapshot would otherwise hold vacuum back.
_OLDEST = f"""{_BY_INDEX} SET LOCAL tcp_user_timeout = '{3 * FROZEN_AFTER_S}s';
SELECT o.id, m.shard, o.tenant_id, o.destination, o.body
FROM {_SLICES}, LATERAL (
    SELECT id, tenant_id, destination, body,
           sum(octet_length(body)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_ahead
    FROM outbox WHERE {_IN_SLICE} ORDER BY id LIMIT %(rows)s
) AS o
WHERE o.bytes_ahead < %(size)s
"""

# Without the range, a planner that takes the table for empty reads the whole shard, with every row not yet vacuumed.
_DELETE = "DELETE FROM outbox WHERE shard = %s AND id BETWEEN %s AND %s AND id = ANY (%s::bigint[]);"

# id, shard, tenant, destination, body. A plain tuple, because the relay handles tens of thousands a second.
Row = tuple[int, int, bytes, bytes, bytes]


class Head(NamedTuple):
    id: int
    age_s: float


class _Undecoded(Loader):
    def load(self, data: Buffer) -> bytes:
        return bytes(data)


def _array(numbers: Iterable[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def _scans(slices: Sequence[Slice], marks: LowWaterMarks, destinations: Collection[str]) -> dict[str, Any]:
    return {
        "shards": _array(each.shard for each in slices),
        "tenants": [each.tenant_id for each in slices],
        "marks": _array(marks.by_slice[each] for each in slices),
        "separated": marks.separated_tenants(),
        "destinations": list(destinations),
    }


def _last_result(connection: psycopg.Connection, statements: str, values: Any = None) -> list[Any]:
    with connection.execute(statements, values) as cursor:
        return cursor.set_result(-1).fetchall()


def _connect(conninfo: str) -> psycopg.Connection:
    try:
        return psycopg.connect(conninfo, autocommit=True, client_encoding="utf8", cursor_factory=psycopg.ClientCursor)
    except psycopg.OperationalError as error:
        raise psycopg.OperationalError(connection_failure(error)) from None


class OutboxStorage:
    def __init__(self, conninfo: str) -> None:
        self._hinted = False
        with ExitStack() as opened:
            self._locker = _connect(conninfo)
            opened.callback(self._locker.close)
            self._reader = _connect(conninfo)
            opened.callback(self._reader.close)
            self._reader.adapters.register_loader("text", _Undecoded)
            self._reader.add_notify_handler(self._hint)
            self._reader.execute(f"LISTEN {OUTBOX_CHANNEL}")
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def wait_for_hint(self, timeout_s: float) -> None:
        """Wait for a notification, unless one has come since `heads` was last called."""
        if not self._hinted:
            readable = select.poll()
            readable.register(self._reader.fileno(), select.POLLIN)
            readable.poll(timeout_s * 1000)

    def last_id(self) -> int:
        return int(_last_result(self._reader, _LAST_ID)[0][0])

    def writers(self) -> frozenset[str]:
        """Return the open transactions that have drawn an outbox id."""
        return frozenset(name.decode() for (name,) in _last_result(self._reader, _WRITERS))

    def heads(self, marks: LowWaterMarks, destinations: Collection[str]) -> dict[Slice, Head]:
        """Return the oldest row of each slice that has one above its mark."""
        self._hinted = False
        slices = list(marks.by_slice)
        found = _last_result(self._reader, _HEADS, _scans(slices, marks, destinations))
        return {slices[place]: Head(id=outbox_id, age_s=age_s) for place, outbox_id, age_s in found}

    def lock(self, shards: Sequence[int], most: int) -> list[int]:
        """Begin a transaction, and lock the first `most` of these shards that are free.

        `delete` or `release` ends it.
        """
        return [shard for (shard,) in _last_result(self._locker, _LOCK, {"shards": _array(shards), "most": most})]

    def oldest(
        self, slices: Sequence[Slice], marks: LowWaterMarks, destinations: Collection[str], rows: int, size: int
    ) -> list[Row]:
        """Return up to `rows` rows and `size` bytes from each slice, in order of id."""
        values = _scans(slices, marks, destinations) | {"rows": rows, "size": size}
        # Sorted here, where it does not copy the bodies.
        return sorted(_last_result(self._reader, _OLDEST, values))

    def delete(self, rows: Sequence[Row]) -> None:
        ids: defaultdict[int, list[int]] = defaultdict(list)
        for row in rows:
            ids[row[1]].append(row[0])
        values = [value for shard, own in ids.items() for value in (shard, min(own), max(own), _array(own))]
        self._locker.execute(_DELETE * len(ids) + "COMMIT", values)

    def release(self) -> None:
        self._locker.execute("ROLLBACK")

    def _hint(self, _notification: psycopg.Notify) -> None:
        self._hinted = True
