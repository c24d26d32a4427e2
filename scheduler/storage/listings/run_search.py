"""Runs by their schedule's name or labels, or by their target. No index of history has those, so the work is bounded.

If few schedules match, each one's runs are read through the primary key. Otherwise the tenant's runs are examined in
order, a limited number for each page. Such a page may be short, and says where the search goes on.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from scheduler.ids import RunKey, id_range_of_tenant
from scheduler.storage import windows
from scheduler.storage.database import Connection, fetch_rows, id_array
from scheduler.storage.listings.runs import ListedRun, RunFilter, matching_keys
from scheduler.storage.listings.schedules import has_label
from schemas.tables import fire, open_run, trigger, trigger_version

FEW_SCHEDULES = 100
SCHEDULES_EXAMINED = 20_000
RUNS_EXAMINED = 20_000  # in each window of history


class Found(NamedTuple):
    runs: list[ListedRun]
    stopped_at: RunKey | None = None  # the last run that was examined, if the page is short and more runs follow


class _Schedule(NamedTuple):
    trigger_id: str


async def search(
    conn: Connection, wanted: RunFilter, labels: Sequence[str], before: RunKey | None, limit: int
) -> Found:
    """Return up to `limit` matching runs that sort before the given one. Labels are those that a schedule has now."""
    keys = matching_keys(wanted, before)
    if wanted.is_open:
        labelled = keys.where(*_labelled(open_run.c.trigger_id, labels))
        return Found(await fetch_rows(ListedRun, conn, labelled.limit(limit)))
    few = await _few_schedules(conn, wanted, labels)
    if few == []:
        return Found([])
    until = min(filter(None, [wanted.until, before and before.scheduled_instant]), default=None)
    runs: list[ListedRun] = []
    for window in await windows.newest_first(conn, wanted.since, until):
        in_window, last = fire.c.scheduled_instant.between(*window), None
        if few and not wanted.needs_cause:
            query = _of_each(keys.where(in_window).limit(limit), few)
        else:
            examined = matching_keys(replace(wanted, schedule=None, target=None), before).where(in_window)
            last = next(iter(await fetch_rows(ListedRun, conn, examined.offset(RUNS_EXAMINED - 1).limit(1))), None)
            query = keys.where(in_window, *_labelled(fire.c.trigger_id, labels), *_down_to(last))
        runs += await fetch_rows(ListedRun, conn, query.limit(limit - len(runs)))
        if len(runs) == limit:
            break
        if last:
            return Found(runs, last.key)
    return Found(runs)


def _down_to(last: ListedRun | None) -> list[sa.ColumnElement[bool]]:
    order = sa.tuple_(fire.c.scheduled_instant, fire.c.trigger_id, fire.c.sequence)
    return [order >= (last.scheduled_instant, last.trigger_id, last.sequence)] if last else []


def _labelled(trigger_id: sa.ColumnElement[Any], labels: Sequence[str]) -> list[sa.ColumnElement[bool]]:
    if not labels:
        return []
    owner, current = trigger.alias(), trigger_version.alias()
    matches = sa.select(sa.and_(*(has_label(current.c.labels, label) for label in labels))).select_from(owner)
    matches = matches.join(current, current.c.version_id == owner.c.current_version)
    return [matches.where(owner.c.trigger_id == trigger_id).scalar_subquery()]


def _of_each(keys: sa.Select[Any], trigger_ids: Sequence[str]) -> sa.Select[Any]:
    ids = sa.func.unnest(sa.cast(sa.literal(id_array(trigger_ids)), sa.ARRAY(sa.Uuid))).table_valued("id")
    ids = ids.render_derived("wanted")
    found = keys.where(fire.c.trigger_id == ids.c.id).lateral()
    newest = (found.c.scheduled_instant.desc(), found.c.trigger_id.desc(), found.c.sequence.desc())
    return sa.select(found).select_from(ids.join(found, sa.true())).order_by(*newest)


async def _few_schedules(conn: Connection, wanted: RunFilter, labels: Sequence[str]) -> list[str] | None:
    """Return the ids of the schedules that can have matching runs, or None if finding or reading them is costly."""
    own = sa.select(trigger.c.trigger_id).where(trigger.c.tenant_id == wanted.tenant_id)
    candidates: sa.Select[Any] | sa.CompoundSelect[Any]
    if wanted.trigger_id:
        candidates = own.where(trigger.c.trigger_id == wanted.trigger_id)
    elif wanted.schedule:
        named = own.where(trigger.c.name == wanted.schedule)  # Each state has an index of its own.
        candidates = named.where(trigger.c.state != "deleted").union_all(named.where(trigger.c.state == "deleted"))
    else:
        candidates = own.where(trigger.c.trigger_id.between(*id_range_of_tenant(wanted.tenant_id)))
    if await fetch_rows(_Schedule, conn, candidates.offset(SCHEDULES_EXAMINED).limit(1)):
        return None
    trigger_id = candidates.subquery().c.trigger_id
    matching = sa.select(trigger_id).where(*_labelled(trigger_id, labels))
    if wanted.target:
        version = trigger_version.c
        used = sa.select(sa.true()).where(version.trigger_id == trigger_id, version.target_name == wanted.target)
        matching = matching.where(used.limit(1).scalar_subquery())
    rows = await fetch_rows(_Schedule, conn, matching.limit(FEW_SCHEDULES + 1))
    return [row.trigger_id for row in rows] if len(rows) <= FEW_SCHEDULES else None
