"""The schedules that a bulk request selects. The filters are the list's own, so both find the same schedules."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from scheduler.decisions.bulk import lifts_earlier_pauses
from scheduler.storage.database import Connection, fetch_column, fetch_rows
from scheduler.storage.listings import schedules
from schemas.api.bulk import BulkSelect
from schemas.api.queries import SchedulesQuery
from schemas.tables import bulk_part, trigger, trigger_version
from schemas.vocabulary import SYSTEM_ACTOR

_t = trigger.c


class Group(NamedTuple):
    """Selected schedules that a job treats alike."""

    paused: bool
    by_system: bool
    is_earlier: bool  # a bulk pause found its pause in place
    matches_now: bool  # If not, they match once an earlier job has reached them.
    schedules: int


class AlikePauses(NamedTuple):
    reason: str | None
    schedules: int


class _Text(NamedTuple):
    text: str


async def statement(
    conn: Connection, tenant_id: str, select: BulkSelect, ahead: Collection[str], now: datetime
) -> sa.Select[Any]:
    """Return the statement for a selection. `ahead` are running jobs that bring schedules into the selected state."""
    found = await schedules.matching(conn, tenant_id, SchedulesQuery(q=select.q, target=select.target), now)
    if select.labels or select.label_keys:
        current = trigger_version.alias("labelled")
        labels = current.c.labels
        wanted = [sa.func.jsonb_extract_path_text(labels, key) == text for key, text in (select.labels or {}).items()]
        wanted += [sa.func.jsonb_exists(labels, key) for key in select.label_keys or ()]
        found = found.where(
            sa.select(sa.and_(*wanted)).where(current.c.version_id == _t.current_version).scalar_subquery()
        )
    if select.names:
        found = found.where(_t.name == sa.any_(sa.literal(select.names, ARRAY(sa.Text))))
    in_state = _in_state(select, now)
    if ahead:
        in_jobs = sa.cast(bulk_part.c.job_id, sa.Text).in_(ahead)
        # As a union, this is a join. As an OR, Postgres might read the parts once for each schedule.
        pending = sa.select(sa.func.unnest(bulk_part.c.trigger_ids)).where(in_jobs)
        both = sa.union(sa.select(_t.trigger_id).where(_t.tenant_id == tenant_id, in_state).correlate(None), pending)
        in_state = _t.trigger_id.in_(both)
    return found.where(in_state)


def _in_state(select: BulkSelect, now: datetime) -> sa.ColumnElement[bool]:
    in_state = schedules.in_state(select.state, now)
    if select.pause_reason:
        in_state &= schedules.in_state("paused", now) & (_t.pause_reason == select.pause_reason)
    if select.pause_job:
        in_state &= schedules.in_state("paused", now) & (sa.cast(_t.pause_job_id, sa.Text) == select.pause_job)
    return in_state


async def ids(conn: Connection, selected: sa.Select[Any], limit: int) -> list[str]:
    found = selected.with_only_columns(_t.trigger_id).limit(limit).subquery()
    joined = sa.func.coalesce(sa.func.string_agg(sa.cast(found.c.trigger_id, sa.Text), " "), "")
    [row] = await fetch_rows(_Text, conn, sa.select(joined.label("text")))  # far cheaper than a row for each
    return sorted(row.text.split())


async def first_names(conn: Connection, selected: sa.Select[Any], limit: int) -> list[str]:
    names = selected.with_only_columns(_t.name.label("text")).order_by(_t.name).limit(limit)
    return [row.text for row in await fetch_rows(_Text, conn, names)]


async def groups(conn: Connection, selected: sa.Select[Any], select: BulkSelect, now: datetime) -> list[Group]:
    found = selected.with_only_columns(
        schedules.in_state("paused", now).label("paused"),
        _t.pause_actor.is_not_distinct_from(SYSTEM_ACTOR).label("by_system"),
        _t.pause_is_earlier.label("is_earlier"),
        sa.func.coalesce(_in_state(select, now), False).label("matches_now"),
    ).subquery()
    return await fetch_rows(Group, conn, sa.select(found, sa.func.count().label("schedules")).group_by(*found.c))


async def pauses_to_lift(
    conn: Connection, selected: sa.Select[Any], select: BulkSelect, now: datetime, limit: int
) -> list[AlikePauses]:
    """Return by reason, the most common first, the present pauses that a resume of the selection would lift."""
    lifted = selected.where(schedules.in_state("paused", now), _in_state(select, now))
    if select.pause_reason != "breaker":
        lifted = lifted.where(_t.pause_actor != SYSTEM_ACTOR)
    if not lifts_earlier_pauses(select.model_dump()):
        lifted = lifted.where(~_t.pause_is_earlier)
    reason = lifted.with_only_columns(_t.pause_reason.label("reason")).subquery().c.reason
    count = sa.func.count().label("schedules")
    by_reason = sa.select(reason, count).group_by(reason).order_by(count.desc(), reason)
    return await fetch_rows(AlikePauses, conn, by_reason.limit(limit))


async def unknown_names(conn: Connection, tenant_id: str, names: Collection[str]) -> list[str]:
    sql = """SELECT DISTINCT wanted FROM unnest(%s::text[]) wanted WHERE (
               SELECT true FROM trigger WHERE tenant_id = %s AND name = wanted AND state <> 'deleted') IS NULL
              ORDER BY 1"""
    return await fetch_column(conn, sql, [list(names), tenant_id]) if names else []
