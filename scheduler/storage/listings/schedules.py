"""Schedules and their versions, without the definitions, which are loaded once a page has been cut to size."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from scheduler.storage import targets, windows
from scheduler.storage.database import Connection, fetch_dicts, id_array
from schemas.api.queries import SchedulesQuery
from schemas.tables import due_index_row, trigger, trigger_version

_t, _v, _due = trigger.c, trigger_version.c, due_index_row.c

_SIZE = sa.literal_column(
    "payload_bytes + octet_length(recurrence::text) + octet_length(labels::text)"
    " + coalesce(octet_length(description), 0) + 1000",
    sa.Integer,
).label("size")
_CURRENT = _v.version_id == _t.current_version


def _with_positions(triggers: sa.Select[Any]) -> sa.Select[Any]:
    found = triggers.subquery("found")
    due_row = (
        sa.select(_due.next_instant, _due.finished, _due.deferred_after)
        .where(_due.trigger_id == found.c.trigger_id)
        .limit(1)
    )
    version = sa.select(_v.number, _v.calendars, _SIZE).where(_v.version_id == found.c.current_version).limit(1)
    due, current = due_row.lateral("due"), version.lateral("version")
    joined = found.join(current, sa.true()).outerjoin(due, sa.true())
    return sa.select(found, current, due).select_from(joined).order_by(found.c.name, found.c.trigger_id)


async def find(conn: Connection, tenant_id: str, name: str) -> dict[str, Any] | None:
    named = sa.select(trigger).where(_t.tenant_id == tenant_id, _t.name == name, _t.state != "deleted")
    return next(iter(await fetch_dicts(conn, _with_positions(named))), None)


async def page(
    conn: Connection, tenant_id: str, query: SchedulesQuery, after: tuple[str, str] | None, limit: int
) -> list[dict[str, Any]]:
    """By name, and then by id, since deleted schedules can share a name."""
    in_state = _t.state == query.state if query.state else _t.state != "deleted"
    triggers = sa.select(trigger).where(_t.tenant_id == tenant_id, in_state)
    if after:
        triggers = triggers.where(_t.name >= after[0], sa.or_(_t.name > after[0], _t.trigger_id > after[1]))
    conditions = _version_conditions(query)
    if query.target and query.state != "deleted":
        # By its id as well, which has an index.
        target = await targets.find(conn, tenant_id, query.target)
        if target is None:
            return []
        conditions += [_v.target_id == target.target_id, _v.trigger_id == _t.trigger_id]
    if conditions:
        triggers = triggers.join(trigger_version, _CURRENT).where(*conditions)
    order = (_t.name, _t.trigger_id) if query.state == "deleted" else (_t.name,)
    return await fetch_dicts(conn, _with_positions(triggers.order_by(*order).limit(limit)))


def _version_conditions(query: SchedulesQuery) -> list[sa.ColumnElement[bool]]:
    conditions = []
    for label in query.label:
        key, _, value = label.partition("=")
        conditions.append(sa.func.jsonb_extract_path_text(_v.labels, key) == value)
    if query.target:
        conditions.append(_v.target_name == query.target)
    if query.q:
        in_name = _t.name.icontains(query.q, autoescape=True)
        conditions.append(in_name | _v.description.icontains(query.q, autoescape=True))
    return conditions


async def versions_page(conn: Connection, trigger_id: str, below: int | None, limit: int) -> list[dict[str, Any]]:
    versions = sa.select(_v.version_id, _v.number, _v.created_at, _v.created_by, _SIZE)
    if below is not None:
        versions = versions.where(_v.number < below)
    return await fetch_dicts(conn, versions.where(_v.trigger_id == trigger_id).order_by(_v.number.desc()).limit(limit))


async def recent_runs(
    conn: Connection, tenant_id: str, trigger_ids: Collection[str], count: int
) -> list[dict[str, Any]]:
    """Return up to `count` runs of each schedule, newest first."""
    sql = f"""SELECT f.* FROM unnest(%(ids)s::uuid[], %(counts)s::int[]) wanted(id, most), LATERAL (
               SELECT trigger_id, scheduled_instant, sequence, state, coalesce(non_dispatch_cause, end_cause) AS cause
                 FROM fire WHERE (tenant_id, trigger_id) = (%(tenant)s, wanted.id) AND {windows.IN_WINDOW}
                ORDER BY scheduled_instant DESC, sequence DESC LIMIT wanted.most) f"""
    runs = []
    missing = Counter(dict.fromkeys(trigger_ids, count))
    for window in await windows.newest_first(conn):
        if not missing:
            break
        values = {"ids": id_array(missing), "counts": list(missing.values()), "tenant": tenant_id, **window._asdict()}
        runs += (found := await fetch_dicts(conn, sql, values))
        missing -= Counter(run["trigger_id"] for run in found)
    return runs
