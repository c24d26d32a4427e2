"""Lists schedules and their versions. Definitions are large, so they are loaded only once a page is cut to size."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from scheduler.storage import targets, windows
from scheduler.storage.database import Connection, fetch_rows, id_array
from schemas.api.queries import SchedulesQuery
from schemas.tables import due_index_row, trigger, trigger_version
from schemas.vocabulary import Cause, RunState, ScheduleState

_t, _v, _due = trigger.c, trigger_version.c, due_index_row.c

_SIZE = sa.literal_column(
    "payload_bytes + delivery_bytes + octet_length(recurrence::text) + octet_length(labels::text)"
    " + coalesce(octet_length(description), 0) + 1000",
    sa.Integer,
).label("size")
_CURRENT = _v.version_id == _t.current_version
# A list of strings, even from a damaged row.
_CALENDARS = sa.literal_column("""jsonb_path_query_array(calendars, '$[*] ? (@.type() == "string")')""", JSONB)


class ScheduleRow(NamedTuple):
    trigger_id: str
    tenant_id: str
    name: str
    state: ScheduleState
    current_version: str
    pause_actor: str | None
    pause_reason: str | None
    paused_until: datetime | None
    created_at: datetime
    updated_at: datetime
    # From its current version.
    number: int
    calendars: list[str]
    size: int  # roughly, in bytes of JSON
    # From its due row, which a deleted schedule lacks.
    next_instant: datetime | None
    finished: bool | None
    deferred_after: datetime | None


class VersionRow(NamedTuple):
    version_id: str
    number: int
    created_at: datetime
    created_by: str
    size: int


class RecentRunRow(NamedTuple):
    trigger_id: str
    scheduled_instant: datetime
    sequence: int
    state: RunState
    cause: Cause | None


_TRIGGERS = sa.select(*(column for column in _t if column.name in ScheduleRow._fields))


def _with_version_and_due_row(triggers: sa.Select[Any]) -> sa.Select[Any]:
    found = triggers.subquery("found")
    due_row = (
        sa.select(_due.next_instant, _due.finished, _due.deferred_after)
        .where(_due.trigger_id == found.c.trigger_id)
        .limit(1)
    )
    version = sa.select(_v.number, _CALENDARS.label("calendars"), _SIZE)
    version = version.where(_v.version_id == found.c.current_version).limit(1)
    due, current = due_row.lateral("due"), version.lateral("version")
    joined = found.join(current, sa.true()).outerjoin(due, sa.true())
    return sa.select(found, current, due).select_from(joined).order_by(found.c.name, found.c.trigger_id)


@cache
def _by_names() -> tuple[str, Mapping[str, Any]]:
    """Build the statement of `find_all` once, because that takes longer than running it."""
    names = sa.func.unnest(sa.bindparam("names", [], sa.ARRAY(sa.Text))).table_valued("name").render_derived("wanted")
    named = _TRIGGERS.where(_t.tenant_id == sa.bindparam("tenant", ""), _t.name == names.c.name, _t.state != "deleted")
    one = named.limit(1).lateral("one")
    statement = _with_version_and_due_row(sa.select(one).select_from(names.join(one, sa.true())))
    compiled = statement.compile(dialect=PGDialect_psycopg())  # type: ignore[no-untyped-call]
    return str(compiled), compiled.params


async def find_all(conn: Connection, tenant_id: str, names: Collection[str]) -> list[ScheduleRow]:
    sql, constants = _by_names()
    values = {**constants, "tenant": tenant_id, "names": list(names)}
    return await fetch_rows(ScheduleRow, conn, sql, values) if names else []


async def find(conn: Connection, tenant_id: str, name: str) -> ScheduleRow | None:
    return next(iter(await find_all(conn, tenant_id, [name])), None)


async def page(
    conn: Connection, tenant_id: str, query: SchedulesQuery, after: tuple[str, str] | None, limit: int, now: datetime
) -> list[ScheduleRow]:
    """Return schedules in order of name and then of id, since deleted schedules can share a name."""
    triggers = await matching(conn, tenant_id, query, now)
    if after:
        triggers = triggers.where(_t.name >= after[0], sa.or_(_t.name > after[0], _t.trigger_id > after[1]))
    order = (_t.name, _t.trigger_id) if query.state == "deleted" else (_t.name,)
    return await fetch_rows(ScheduleRow, conn, _with_version_and_due_row(triggers.order_by(*order).limit(limit)))


def in_state(state: ScheduleState | None, now: datetime) -> sa.ColumnElement[bool]:
    """Return the condition for a state, or for any but deleted. A pause is over at its `until`, recorded or not."""
    if state == "live":
        return (_t.state != "deleted") & ((_t.state == "live") | (_t.paused_until <= now))
    if state == "paused":
        return (_t.state == "paused") & (_t.paused_until.is_(None) | (_t.paused_until > now))
    return _t.state == "deleted" if state else _t.state != "deleted"


async def matching(conn: Connection, tenant_id: str, query: SchedulesQuery, now: datetime) -> sa.Select[Any]:
    """Return the statement for the triggers that pass the list's filters. Bulk jobs select through it too."""
    triggers = _TRIGGERS.where(_t.tenant_id == tenant_id, in_state(query.state, now))
    conditions = _version_conditions(query)
    if query.target and query.state != "deleted":
        # Filter by the target's id as well, because that column has an index.
        target = await targets.find(conn, tenant_id, query.target)
        if target is None:
            return triggers.where(sa.false())
        conditions += [_v.target_id == target.target_id, _v.trigger_id == _t.trigger_id]
    return triggers.join(trigger_version, _CURRENT).where(*conditions) if conditions else triggers


def has_label(labels: sa.ColumnElement[Any], label: str) -> sa.ColumnElement[bool]:
    """Return the condition for `key=value`, or for a bare `key`, which matches any value."""
    key, equals, value = label.partition("=")
    stored = sa.func.jsonb_extract_path_text(labels, key)
    return stored == value if equals else stored.is_not(None)


def _version_conditions(query: SchedulesQuery) -> list[sa.ColumnElement[bool]]:
    conditions = [has_label(_v.labels, label) for label in query.label]
    if query.target:
        conditions.append(_v.target_name == query.target)
    if query.q:
        in_name = _t.name.icontains(query.q, autoescape=True)
        conditions.append(in_name | _v.description.icontains(query.q, autoescape=True))
    return conditions


async def versions_page(conn: Connection, trigger_id: str, below: int | None, limit: int) -> list[VersionRow]:
    versions = sa.select(_v.version_id, _v.number, _v.created_at, _v.created_by, _SIZE)
    if below is not None:
        versions = versions.where(_v.number < below)
    newest = versions.where(_v.trigger_id == trigger_id).order_by(_v.number.desc()).limit(limit)
    return await fetch_rows(VersionRow, conn, newest)


async def recent_runs(conn: Connection, tenant_id: str, trigger_ids: Collection[str], count: int) -> list[RecentRunRow]:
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
        runs += (found := await fetch_rows(RecentRunRow, conn, sql, values))
        missing -= Counter(run.trigger_id for run in found)
    return runs
