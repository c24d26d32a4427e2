"""Which bulk job made a schedule's pause, and whether a bulk pause found it in place. Both end with the pause."""

from collections.abc import Collection
from typing import NamedTuple

from scheduler.decisions.bulk import BulkJob
from scheduler.storage.database import Connection, as_json, fetch_rows, id_array


class PauseOrigin(NamedTuple):
    trigger_id: str
    pause_job_id: str | None
    pause_is_earlier: bool


async def origins(conn: Connection, trigger_ids: Collection[str]) -> dict[str, PauseOrigin]:
    sql = f"SELECT {', '.join(PauseOrigin._fields)} FROM trigger WHERE trigger_id = ANY(%s::uuid[])"
    return {row.trigger_id: row for row in await fetch_rows(PauseOrigin, conn, sql, [id_array(trigger_ids)])}


async def mark_made(conn: Connection, job: BulkJob, trigger_ids: Collection[str]) -> None:
    sql = "UPDATE trigger SET pause_job_id = %s WHERE trigger_id = ANY(%s::uuid[])"
    await conn.execute(sql, [job.job_id, id_array(trigger_ids)])


async def mark_earlier(conn: Connection, job: BulkJob, trigger_ids: Collection[str]) -> None:
    """Mark the pauses that the job found in place, unless the job only repeats the request that made them."""
    await conn.execute(
        """UPDATE trigger t SET pause_is_earlier = true
            WHERE trigger_id = ANY(%s::uuid[]) AND NOT pause_is_earlier AND (
              SELECT selection = %s::jsonb AND reason IS NOT DISTINCT FROM %s FROM bulk_job
               WHERE job_id = t.pause_job_id) IS NOT TRUE""",
        [id_array(trigger_ids), as_json(job.selection), job.reason],
    )
