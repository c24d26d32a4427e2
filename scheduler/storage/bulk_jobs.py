"""`bulk_job` and `bulk_part`. Writes need the tenant's lock."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import NamedTuple

from scheduler.decisions.bulk import BulkJob, QueuedJob, Tally
from scheduler.storage import actor_names
from scheduler.storage.database import (
    Connection,
    as_json,
    copy_rows,
    fetch_all,
    fetch_column,
    fetch_row,
    fetch_rows,
    fetch_value,
    id_array,
)

SCHEDULES_PER_PART = 100

_NAMES = [field.name for field in fields(BulkJob) if field.name != "created_by_name"]
_COLUMNS = ", ".join([*_NAMES, f"{actor_names.name_sql('bulk_job.created_by')} AS created_by_name"])
_INSERTED = ", ".join(name for name in _NAMES if name != "number")
_SAVED = [*(field.name for field in fields(Tally)), "state", "finished_at"]
_FROM_JSON = "json_populate_record(null::bulk_job, %s)"


class Part(NamedTuple):
    position: int
    trigger_ids: list[str]


async def insert(conn: Connection, job: BulkJob, trigger_ids: Sequence[str]) -> None:
    await conn.execute(f"INSERT INTO bulk_job ({_INSERTED}) SELECT {_INSERTED} FROM {_FROM_JSON}", [as_json(job)])
    starts = range(0, len(trigger_ids), SCHEDULES_PER_PART)
    parts = ((job.job_id, start, id_array(trigger_ids[start : start + SCHEDULES_PER_PART])) for start in starts)
    await copy_rows(conn, "bulk_part", ("job_id", "position", "trigger_ids"), parts)


async def save(conn: Connection, job: BulkJob) -> None:
    """Write the job's progress. A job that has ended loses its remaining parts."""
    saved = ", ".join(_SAVED)
    sql = f"UPDATE bulk_job SET ({saved}) = (SELECT {saved} FROM {_FROM_JSON}) WHERE job_id = %s"
    await conn.execute(sql, [as_json({name: getattr(job, name) for name in _SAVED}), job.job_id])
    if job.state != "running":
        await conn.execute("DELETE FROM bulk_part WHERE job_id = %s", [job.job_id])


async def get(conn: Connection, tenant_id: str, job_id: str) -> BulkJob | None:
    sql = f"SELECT {_COLUMNS} FROM bulk_job WHERE tenant_id = %s AND job_id::text = %s"
    return await fetch_row(BulkJob, conn, sql, [tenant_id, job_id])


async def page(conn: Connection, tenant_id: str, below: int | None, limit: int) -> list[BulkJob]:
    sql = f"""SELECT {_COLUMNS} FROM bulk_job WHERE tenant_id = %s AND (number < %s) IS NOT FALSE
               ORDER BY number DESC LIMIT %s"""
    return await fetch_rows(BulkJob, conn, sql, [tenant_id, below, limit])


async def running(conn: Connection, tenant_id: str) -> list[QueuedJob]:
    sql = "SELECT job_id, action, reason FROM bulk_job WHERE tenant_id = %s AND state = 'running' ORDER BY number"
    return await fetch_rows(QueuedJob, conn, sql, [tenant_id])


async def tenants_with_running(conn: Connection, partitions: Collection[int]) -> list[str]:
    sql = """SELECT DISTINCT tenant_id FROM bulk_job j WHERE state = 'running'
                AND (SELECT partition_id FROM tenant WHERE tenant_id = j.tenant_id AND deleted_at IS NULL) = ANY(%s)"""
    return await fetch_column(conn, sql, [list(partitions)])


async def pauses_ahead_of(conn: Connection, job: BulkJob) -> set[tuple[str, str | None]]:
    """Return the actor and reason of each earlier pause job that was still going when this job was asked for."""
    sql = """SELECT created_by, reason FROM bulk_job
              WHERE tenant_id = %s AND number < %s AND action = 'pause' AND (finished_at >= %s) IS NOT FALSE"""
    return {(row[0], row[1]) for row in await fetch_all(conn, sql, [job.tenant_id, job.number, job.created_at])}


async def overlaps(conn: Connection, job_id: str, other_ids: Collection[str]) -> bool:
    """Return whether one of the other jobs has yet to reach a schedule that this job has."""
    ids_of = "SELECT unnest(trigger_ids) FROM bulk_part WHERE job_id = ANY(%s::uuid[])"
    sql = f"SELECT EXISTS ({ids_of} INTERSECT {ids_of})"
    return bool(other_ids and await fetch_value(conn, sql, [id_array([job_id]), id_array(other_ids)]))


async def first_part(conn: Connection, job_id: str) -> Part | None:
    sql = "SELECT position, trigger_ids::text[] FROM bulk_part WHERE job_id = %s ORDER BY position LIMIT 1"
    return await fetch_row(Part, conn, sql, [job_id])


async def keep_of_part(conn: Connection, job_id: str, position: int, trigger_ids: Collection[str]) -> None:
    """Leave only these schedules in the part."""
    this_part = "WHERE job_id = %s AND position = %s"
    if trigger_ids:
        sql = f"UPDATE bulk_part SET trigger_ids = %s {this_part}"
        await conn.execute(sql, [id_array(trigger_ids), job_id, position])
    else:
        await conn.execute(f"DELETE FROM bulk_part {this_part}", [job_id, position])


async def forget_oldest(conn: Connection, tenant_id: str, kept: int) -> None:
    """Delete the ended jobs that are not among the tenant's newest."""
    await conn.execute(
        """DELETE FROM bulk_job WHERE tenant_id = %(tenant)s AND state <> 'running' AND number <= (
             SELECT number FROM bulk_job WHERE tenant_id = %(tenant)s ORDER BY number DESC OFFSET %(kept)s LIMIT 1)""",
        {"tenant": tenant_id, "kept": kept},
    )
