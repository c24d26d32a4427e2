"""Finds out from `fire` whether a one-off has run, under its schedule or an earlier one of the same name."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from scheduler.ids import FIRST_MANUAL, SCHEDULED
from scheduler.storage.database import Connection, as_json, fetch_column, fetch_rows

_IS_ONE_OFF = "recurrence ? 'at' OR (recurrence ->> 'dialect' = 'aws' AND strpos(recurrence ->> 'cron', 'at(') > 0)"


class OneOff(NamedTuple):
    tenant_id: str
    name: str
    at: datetime


async def not_run(conn: Connection, instants: Mapping[tuple[str, str], datetime]) -> set[str]:
    """Return the ids of the schedules whose one-off is still owed. `instants` is keyed by tenant and schedule id.

    A one-off is owed if it has a record, neither it nor a later run was delivered, and its owner has not cancelled
    or dismissed it.
    """
    wanted = [{"tenant": tenant, "id": trigger_id, "at": at} for (tenant, trigger_id), at in instants.items()]
    of_schedule = "SELECT true FROM fire WHERE tenant_id = wanted.tenant AND trigger_id = wanted.id"
    sql = f"""SELECT id FROM json_to_recordset(%(wanted)s) wanted(tenant text, id uuid, at timestamptz)
               WHERE ({of_schedule} AND scheduled_instant >= %(first)s AND scheduled_instant = wanted.at
                         AND sequence = {SCHEDULED} LIMIT 1)
                 AND ({of_schedule} AND scheduled_instant >= %(first)s AND scheduled_instant >= wanted.at
                         AND (delivered_at IS NOT NULL OR dismissed_at IS NOT NULL
                              OR end_cause = 'requested' AND sequence < {FIRST_MANUAL}) LIMIT 1) IS NULL"""
    return set(await fetch_column(conn, sql, {"wanted": as_json(wanted), "first": min(instants.values())}))


async def already_run(conn: Connection, one_offs: Collection[OneOff]) -> set[OneOff]:
    """Return those that have started or are queued."""
    if not one_offs:
        return set()
    sql = f"""SELECT * FROM json_to_recordset(%(wanted)s) wanted(tenant_id text, name text, at timestamptz) WHERE (
                SELECT true FROM (
                    SELECT trigger_id FROM trigger
                     WHERE tenant_id = wanted.tenant_id AND name = wanted.name AND state <> 'deleted'
                     UNION ALL
                    SELECT trigger_id FROM trigger
                     WHERE tenant_id = wanted.tenant_id AND name = wanted.name AND state = 'deleted'
                       AND deleted_at >= wanted.at) named, LATERAL (
                  SELECT FROM fire f WHERE tenant_id = wanted.tenant_id AND trigger_id = named.trigger_id
                     AND (SELECT {_IS_ONE_OFF} FROM trigger_version WHERE version_id = f.version_id)
                     AND scheduled_instant BETWEEN %(first)s AND %(last)s AND scheduled_instant = wanted.at
                     AND sequence < {FIRST_MANUAL} AND (started_at IS NOT NULL OR state = 'pending') LIMIT 1) run
                 LIMIT 1)"""
    instants = [each.at for each in one_offs]
    values = {"wanted": as_json([each._asdict() for each in one_offs]), "first": min(instants), "last": max(instants)}
    return set(await fetch_rows(OneOff, conn, sql, values))
