"""Platform events that could not be read, newest first."""

from datetime import datetime
from typing import NamedTuple

from scheduler.storage.database import Connection, fetch_rows

SHOWN_BYTES = 4096


class RejectedEventRow(NamedTuple):
    id: int
    consumer_group: str
    topic: str
    partition: int
    offset: int
    reason: str
    value: bytes | None  # its first `SHOWN_BYTES`
    rejected_at: datetime


async def page(conn: Connection, below: int | None, limit: int) -> list[RejectedEventRow]:
    sql = """SELECT id, consumer_group, topic, partition, "offset", reason, substr(value, 1, %s) AS value, rejected_at
               FROM rejected_event WHERE %s::bigint IS NULL OR id < %s ORDER BY id DESC LIMIT %s"""
    return await fetch_rows(RejectedEventRow, conn, sql, [SHOWN_BYTES, below, below, limit])
