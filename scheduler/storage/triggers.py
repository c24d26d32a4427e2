"""Reads and writes `trigger`, a schedule's identity and state, and `trigger_pause`. Writes need the due row's lock."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, Pause, Timeline
from scheduler.decisions.spec import Version
from scheduler.storage import placements, versions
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
    time_text,
)
from schemas.vocabulary import SYSTEM_ACTOR, ScheduleState, SystemPauseReason


class Trigger(NamedTuple):
    trigger_id: str
    tenant_id: str
    name: str
    state: ScheduleState
    current_version: str
    pause_actor: str | None
    pause_reason: str | None
    created_at: datetime
    deleted_at: datetime | None
    paused_until: datetime | None = None

    def pause_has_expired(self, now: datetime) -> bool:
        """Return whether its pause has reached its `until`, which has yet to be recorded."""
        return self.paused_until is not None and self.paused_until <= now

    def open_pauses(self, *, records_one_offs: bool = True) -> list[Pause]:
        """Return its present pause, if any, in a form that serves for computing instants from now on."""
        if self.state != "paused":
            return []
        return [Pause(LONG_AGO, None, "", None, records_one_offs=records_one_offs, until=self.paused_until)]

    @property
    def paused_by_owner(self) -> bool:
        return self.state == "paused" and self.pause_actor != SYSTEM_ACTOR

    def paused_by_system(self, reason: SystemPauseReason) -> bool:
        return self.pause_actor == SYSTEM_ACTOR and self.pause_reason == reason


_SELECT = f"SELECT {', '.join(f't.{name}' for name in Trigger._fields)} FROM trigger t"
_NAMED = f"""json_to_recordset(%s) wanted(tenant text, name text), LATERAL (
               {_SELECT} WHERE tenant_id = wanted.tenant AND t.name = wanted.name AND state <> 'deleted'
                LIMIT 1) found"""


def _keys(keys: Iterable[tuple[str, str]]) -> str:
    return as_json([{"tenant": tenant, "name": name} for tenant, name in keys])


async def ids_by_keys(conn: Connection, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Return the ids of the undeleted triggers among these pairs of tenant and name."""
    found = await fetch_all(conn, f"SELECT tenant, wanted.name, trigger_id FROM {_NAMED}", [_keys(keys)])
    return {(tenant_id, name): trigger_id for tenant_id, name, trigger_id in found}


async def by_names(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Trigger]:
    keys = _keys((tenant_id, name) for name in names)
    rows = await fetch_all(conn, f"SELECT found.* FROM {_NAMED}", [keys])
    return {trigger.name: trigger for trigger in map(Trigger._make, rows)}  # by position, as in `by_ids`


async def last_deleted(conn: Connection, tenant_id: str, name: str, created_before: datetime) -> Trigger | None:
    sql = f"""{_SELECT} WHERE tenant_id = %s AND name = %s AND state = 'deleted' AND created_at <= %s
              ORDER BY deleted_at DESC LIMIT 1"""
    return await fetch_row(Trigger, conn, sql, [tenant_id, name, created_before])


async def named_after(conn: Connection, tenant_id: str, name: str, moment: datetime) -> Trigger | None:
    """Return the first of the schedules with that name that had not been deleted by the moment."""
    named = f"{_SELECT} WHERE tenant_id = %(tenant)s AND name = %(name)s"
    sql = f"""({named} AND state = 'deleted' AND deleted_at > %(moment)s ORDER BY deleted_at LIMIT 1)
              UNION ALL ({named} AND state <> 'deleted') ORDER BY deleted_at LIMIT 1"""
    return await fetch_row(Trigger, conn, sql, {"tenant": tenant_id, "name": name, "moment": moment})


async def by_ids(conn: Connection, trigger_ids: Collection[str]) -> dict[str, Trigger]:
    rows = await fetch_all(conn, f"{_SELECT} WHERE trigger_id = ANY(%s::uuid[])", [id_array(trigger_ids)])
    # The columns are generated from the fields, so their order agrees. Matching names would slow commands.
    return {trigger.trigger_id: trigger for trigger in map(Trigger._make, rows)}


async def page(conn: Connection, first_id: str, last_id: str, tenant_id: str | None, limit: int) -> list[Trigger]:
    """Return in order the triggers with ids above `first_id` and up to `last_id`, deleted ones included."""
    sql = f"""{_SELECT} WHERE trigger_id > %s AND trigger_id <= %s AND tenant_id = coalesce(%s, tenant_id)
              ORDER BY trigger_id LIMIT %s"""
    return await fetch_rows(Trigger, conn, sql, [first_id, last_id, tenant_id, limit])


async def labelled(
    conn: Connection, tenant_id: str, labels: Mapping[str, str], but_not: Collection[str], limit: int
) -> list[Trigger]:
    sql = f"""{_SELECT} WHERE tenant_id = %s AND state <> 'deleted' AND name <> ALL(%s::text[])
                AND (SELECT labels FROM trigger_version WHERE version_id = t.current_version) @> %s::jsonb
              ORDER BY name LIMIT %s"""
    return await fetch_rows(Trigger, conn, sql, [tenant_id, list(but_not), as_json(labels), limit])


async def live(conn: Connection, tenant_id: str, limit: int) -> list[Trigger]:
    sql = f"{_SELECT} WHERE tenant_id = %s AND state = 'live' LIMIT %s"
    return await fetch_rows(Trigger, conn, sql, [tenant_id, limit])


async def undeleted(conn: Connection, tenant_id: str, limit: int) -> list[Trigger]:
    sql = f"{_SELECT} WHERE tenant_id = %s AND state <> 'deleted' LIMIT %s"
    return await fetch_rows(Trigger, conn, sql, [tenant_id, limit])


async def paused_for_suspension(conn: Connection, tenant_id: str, limit: int) -> list[Trigger]:
    sql = f"""{_SELECT} WHERE tenant_id = %s AND state = 'paused' AND pause_actor = %s
                AND pause_reason = 'tenant_suspended' LIMIT %s"""
    return await fetch_rows(Trigger, conn, sql, [tenant_id, SYSTEM_ACTOR, limit])


async def tenants_with_expired_pauses(conn: Connection, partitions: Collection[int], now: datetime) -> list[str]:
    """Return the tenants with a pause that has reached its `until`. It probes the index once for each that may."""
    earliest = """SELECT tenant_id, paused_until FROM trigger WHERE paused_until IS NOT NULL {}
                   ORDER BY tenant_id, paused_until LIMIT 1"""
    sql = f"""WITH RECURSIVE head AS (
                ({earliest.format("")}) UNION ALL
                SELECT found.* FROM head, LATERAL ({earliest.format("AND tenant_id > head.tenant_id")}) found)
              SELECT tenant_id FROM head WHERE paused_until <= %s
                 AND (SELECT partition_id FROM tenant WHERE tenant_id = head.tenant_id) = ANY(%s)"""
    return await fetch_column(conn, sql, [now, list(partitions)])


async def with_expired_pause(conn: Connection, tenant_id: str, now: datetime, limit: int) -> list[str]:
    sql = "SELECT trigger_id FROM trigger WHERE tenant_id = %s AND paused_until <= %s ORDER BY paused_until LIMIT %s"
    return await fetch_column(conn, sql, [tenant_id, now, limit])


async def insert(conn: Connection, firsts: Sequence[Version], now: datetime) -> None:
    columns = ("trigger_id", "tenant_id", "name", "state", "current_version", "created_at", "updated_at")
    at = time_text(now)
    rows = ((v.trigger_id, v.tenant_id, v.name, "live", v.version_id, at, at) for v in firsts)
    await copy_rows(conn, "trigger", columns, rows)


async def set_versions(conn: Connection, current: Sequence[Version], now: datetime) -> None:
    await conn.execute(
        """UPDATE trigger t SET current_version = new.version_id, updated_at = %s
             FROM unnest(%s::uuid[], %s::uuid[]) new(trigger_id, version_id) WHERE t.trigger_id = new.trigger_id""",
        [now, id_array(v.trigger_id for v in current), id_array(v.version_id for v in current)],
    )


_MOMENTS = "json_to_recordset(%(moments)s) moment(id uuid, at timestamptz)"


def _moments(moments: Mapping[str, datetime]) -> str:
    return as_json([{"id": trigger_id, "at": at} for trigger_id, at in moments.items()])


async def set_state(
    conn: Connection,
    moments: Mapping[str, datetime],
    state: ScheduleState,
    actor: str | None = None,
    reason: str | None = None,
    *,
    catch_up: bool = False,
    until: datetime | None = None,
) -> None:
    """Set each trigger's state as of its time in `moments`. Any state but `deleted` ends the current pause."""
    values = {"moments": _moments(moments), "state": state, "actor": actor, "reason": reason, "catch_up": catch_up}
    values["until"] = time_text(until)
    pause_goes_on = f"""%(state)s = 'paused' AND pause_actor <> '{SYSTEM_ACTOR}'
                        AND coalesce(paused_until > moment.at, true)"""
    await conn.execute(
        f"""UPDATE trigger t SET state = %(state)s, pause_actor = %(actor)s, pause_reason = %(reason)s,
                   paused_until = %(until)s, updated_at = moment.at,
                   pause_job_id = CASE WHEN {pause_goes_on} AND pause_reason IS NOT DISTINCT FROM %(reason)s
                                       THEN pause_job_id END,
                   pause_is_earlier = pause_is_earlier AND ({pause_goes_on}) IS TRUE,
                   deleted_at = CASE WHEN %(state)s = 'deleted' THEN moment.at END
              FROM {_MOMENTS} WHERE t.trigger_id = moment.id""",
        values,
    )
    if state != "deleted":
        await conn.execute(
            f"""UPDATE trigger_pause p SET resumed_at = greatest(least(moment.at, until), paused_at)
                  FROM {_MOMENTS} WHERE p.trigger_id = moment.id AND resumed_at IS NULL""",
            values,
        )
    if state == "paused":
        await conn.execute(
            f"""INSERT INTO trigger_pause (trigger_id, paused_at, actor, reason, catch_up_after, until)
                SELECT id, at, %(actor)s, %(reason)s, CASE WHEN %(catch_up)s THEN at END, %(until)s
                  FROM {_MOMENTS}""",
            values,
        )


async def paused_since(conn: Connection, trigger_id: str) -> datetime:
    """Return when a paused schedule was last live. One pause may have replaced another since."""
    since: datetime = await fetch_value(
        conn,
        """SELECT paused_at FROM (
             SELECT pause_id, paused_at, lag(resumed_at) OVER (ORDER BY pause_id) AS live_from,
                    lag(actor) OVER (ORDER BY pause_id) = %s
                      OR lag(until) OVER (ORDER BY pause_id) IS DISTINCT FROM until AS may_replace
               FROM trigger_pause WHERE trigger_id = %s) pauses
            WHERE (live_from = paused_at AND may_replace) IS NOT TRUE ORDER BY pause_id DESC LIMIT 1""",
        [SYSTEM_ACTOR, trigger_id],
    )
    return since


async def catch_up_pauses(conn: Connection, trigger_id: str, after: datetime) -> None:
    """Mark the instants after the given time as owed, although the schedule was paused."""
    await conn.execute(
        """UPDATE trigger_pause SET catch_up_after = least(catch_up_after, greatest(paused_at, %(after)s))
            WHERE trigger_id = %(id)s AND coalesce(resumed_at > %(after)s, true)""",
        {"id": trigger_id, "after": after},
    )


async def timeline_part(
    conn: Connection, trigger_id: str, after: datetime, most_versions: int
) -> tuple[Timeline, datetime]:
    """Return a timeline without pauses that is valid after the given time, and the time until which it is valid."""
    trigger = (await by_ids(conn, [trigger_id]))[trigger_id]
    some, through = await versions.load_next(conn, trigger_id, after, most_versions)
    current = list((await versions.load(conn, [trigger.current_version])).values()) if through else []
    placed = await placements.load(conn, some, after)
    return Timeline([*some, *current], (), trigger.deleted_at, placed), through or NEVER


async def pauses_since(conn: Connection, since: Mapping[str, datetime]) -> dict[str, list[Pause]]:
    """Return by trigger id, oldest first, the pauses that had not ended before the schedule's time."""
    pauses: dict[str, list[Pause]] = {}
    sql = f"""SELECT trigger_id, {", ".join(Pause._fields)} FROM {versions.SINCE_EACH}, LATERAL (
                SELECT * FROM trigger_pause WHERE trigger_id = wanted.id AND coalesce(resumed_at >= wanted.since, true)
                 ORDER BY pause_id) p"""
    for row in await versions.select_rows(conn, sql, [versions.since_each(since)]):
        pauses.setdefault(row["trigger_id"], []).append(Pause(**{name: row[name] for name in Pause._fields}))
    return pauses


async def timelines(
    conn: Connection,
    trigger_ids: Collection[str],
    since: datetime | Mapping[str, datetime],
    *,
    with_placements: bool = True,
) -> dict[str, Timeline]:
    """Return timelines that are valid from `since` onward, which may be a time for each schedule."""
    if not trigger_ids:
        return {}
    starts = {each: since if isinstance(since, datetime) else since[each] for each in trigger_ids}
    histories = await versions.load_histories(conn, starts)
    pauses = await pauses_since(conn, starts)
    placed = await placements.load(conn, chain(*histories.values()) if with_placements else (), starts)
    return {
        trigger_id: Timeline(histories[trigger_id], pauses.get(trigger_id, ()), trigger.deleted_at, placed)
        for trigger_id, trigger in (await by_ids(conn, trigger_ids)).items()
        if trigger_id in histories
    }
