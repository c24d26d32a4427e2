"""A small sample of the schedules that have an instant to come."""

import uuid
from collections.abc import Collection

from scheduler.decisions.scheduling.timeline import NEVER
from scheduler.ids import FIRST_ID
from scheduler.storage.database import Connection, fetch_column, id_array

_PLACES = 4
_ROWS_A_PLACE = 5


async def current_versions(conn: Connection, other_than: Collection[str]) -> list[str]:
    """Return version ids from a few random places. A schedule's id starts with its tenant's hash, so tenants mix."""
    places = [FIRST_ID, *(str(uuid.uuid4()) for _ in range(_PLACES))]
    sql = """SELECT DISTINCT version_id FROM unnest(%s::uuid[]) place, LATERAL (
               SELECT version_id FROM due_index_row
                WHERE trigger_id >= place AND trigger_id <> ALL(%s::uuid[]) AND next_instant < %s
                ORDER BY trigger_id LIMIT %s) near"""
    return await fetch_column(conn, sql, [id_array(places), id_array(other_than), NEVER, _ROWS_A_PLACE])
