"""How a tenant's runs are faring at each of its targets."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.ids import id_range_of_tenant
from scheduler.storage.database import Connection, fetch_rows, id_array
from schemas.placement import partition_of

MAX_ROWS_READ = 1000


class TargetHealth(NamedTuple):
    target_id: str
    failing_schedules: int
    runs_in_retry: int


async def of_targets(conn: Connection, tenant_id: str, target_ids: Sequence[str]) -> dict[str, TargetHealth]:
    """Count the schedules whose last run failed, and the retries among the runs that are next in each lane."""
    sql = f"""
        WITH failing AS MATERIALIZED (
            SELECT v.target_id, count(*) AS schedules
              FROM failure_streak s JOIN trigger t USING (trigger_id)
              JOIN trigger_version v ON v.version_id = t.current_version
             WHERE s.trigger_id BETWEEN %(low)s AND %(high)s AND s.tenant_id = %(tenant)s AND t.state <> 'deleted'
             GROUP BY v.target_id)
        SELECT wanted.id::text AS target_id, coalesce(failing.schedules, 0) AS failing_schedules,
               (SELECT count(*) FROM (
                    SELECT attempt_count FROM open_run
                     WHERE (partition_id, tenant_id, lane) = (%(partition)s, %(tenant)s, wanted.id)
                       AND ready_at IS NOT NULL
                     ORDER BY paced, ready_at LIMIT {MAX_ROWS_READ}) ready WHERE attempt_count > 0) AS runs_in_retry
          FROM unnest(%(ids)s::uuid[]) wanted(id) LEFT JOIN failing ON failing.target_id = wanted.id"""
    low, high = id_range_of_tenant(tenant_id)
    values = {
        "tenant": tenant_id,
        "partition": partition_of(tenant_id),
        "ids": id_array(target_ids),
        "low": low,
        "high": high,
    }
    return {row.target_id: row for row in await fetch_rows(TargetHealth, conn, sql, values)}
