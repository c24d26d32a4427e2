"""Runs, newest first. A page's keys are found through the narrowest index, and then read from `history_row`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, TypedDict

import sqlalchemy as sa

from scheduler.decisions.owed import Recoverable
from scheduler.ids import RunKey, id_range_of_tenant
from scheduler.storage import windows
from scheduler.storage.database import Connection, fetch_rows
from scheduler.storage.dead_letters import IS_DEAD_LETTER
from scheduler.storage.fires import KEY_TYPES, same_key
from scheduler.storage.windows import IN_WINDOW
from schemas.tables import fire, open_run, trigger_version
from schemas.vocabulary import Action, Cause, Origin, RunState, TransportResult

_SEQUENCES = {"sched": (0, 0), "backfill": (1, 1), "manual": (2, 2**31 - 1)}


@dataclass(frozen=True, slots=True)
class ListedRun:
    """What a page needs to know of a run before it reads the whole."""

    tenant_id: str
    trigger_id: str
    scheduled_instant: datetime
    sequence: int
    attempt_count: int

    @property
    def key(self) -> RunKey:
        return RunKey(self.tenant_id, self.trigger_id, self.scheduled_instant, self.sequence)


class AttemptJson(TypedDict):
    n: int
    endpoint: str
    dispatched_at: str
    finished_at: str | None
    transport_result: TransportResult | None
    http_status: int | None
    error: str | None
    response: str | None  # encrypted, in hex


class OutcomeJson(TypedDict):
    state: Literal["succeeded", "failed"]
    cause: str | None
    reported_at: str
    reported_by: str


@dataclass(frozen=True, slots=True)
class _HistoryColumns(ListedRun):
    utc_offset_s: int
    origin: Origin
    decided_at: datetime
    tzdata_version: str
    state: RunState
    cause: Cause | None
    due_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    missed_through: datetime | None
    moved_from: datetime | None
    blocked_by: str | None
    redrives: int
    delivered_at: datetime | None
    dismissed_at: datetime | None


@dataclass(frozen=True, slots=True)
class RunDetails(_HistoryColumns):
    """A run with its version's name and target, its attempts and its job's report."""

    name: str
    number: int
    zone: str
    action: Action
    target_name: str | None
    target_id: str | None
    ready_at: datetime | None
    attempts: list[AttemptJson]
    outcome: OutcomeJson | None


# The view's `attempts` and `outcome` cannot be narrowed to some days. Reading them plans and locks every partition,
# some 470 locks at 90 days, so they are read here with the days named.
_LOAD = f"""
    SELECT {", ".join(f"h.{column.name}" for column in fields(_HistoryColumns))}, v.*,
           (SELECT ready_at FROM open_run o WHERE {same_key("o", "h")}) AS ready_at,
           (SELECT coalesce(json_agg(made ORDER BY n), '[]') FROM (
              SELECT n, endpoint, dispatched_at, finished_at, transport_result, http_status, error,
                     encode(response, 'hex') AS response FROM attempt a
               WHERE h.attempt_count > 0 AND {same_key("a", "h")} AND {IN_WINDOW}) made) AS attempts,
           (SELECT to_json(reported) FROM (
              SELECT terminal_state AS state, cause, reported_at, reported_by FROM work_outcome w
               WHERE {same_key("w", "h")} AND {IN_WINDOW}) reported) AS outcome
      FROM ROWS FROM (json_to_recordset(%(keys)s) AS ({KEY_TYPES})) wanted,
           LATERAL (SELECT {", ".join(fire.c.keys())}, cause FROM history_row r
                     WHERE {same_key("r", "wanted")} AND {IN_WINDOW} LIMIT 1) h,
           LATERAL (SELECT name, number, zone, action, target_name, target_id FROM trigger_version
                     WHERE version_id = h.version_id LIMIT 1) v
"""


@dataclass(frozen=True)
class RunFilter:
    tenant_id: str
    trigger_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    state: RunState | None = None
    causes: Sequence[Cause] = ()
    origin: Origin | None = None
    target: str | None = None
    dead_letters: Recoverable | None = None  # only the dead letters that are within this
    schedule: str | None = None  # only the runs of the schedules that have had this name

    @property
    def is_open(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def needs_cause(self) -> bool:
        """Whether only runs with a cause match, which have an index of their own."""
        return bool(self.causes or self.dead_letters or self.state not in (None, "succeeded"))


def matching_keys(wanted: RunFilter, before: RunKey | None) -> sa.Select[Any]:
    """Return a query for the matching runs that sort before the given one. A query of history still needs a window."""
    run = (open_run if wanted.is_open else fire).c
    conditions = _open_conditions(wanted) if wanted.is_open else _ended_conditions(wanted)
    order = (run.scheduled_instant, run.trigger_id, run.sequence)
    if wanted.trigger_id:
        conditions.append(run.trigger_id == wanted.trigger_id)
    if wanted.since:
        conditions.append(run.scheduled_instant >= wanted.since)
    if wanted.until:
        conditions.append(run.scheduled_instant <= wanted.until)
    if wanted.origin:
        conditions.append(run.sequence.between(*_SEQUENCES[wanted.origin]))
    if wanted.schedule:
        name = sa.select(trigger_version.c.name).where(trigger_version.c.version_id == run.version_id)
        conditions.append(name.scalar_subquery() == wanted.schedule)
    if wanted.target:
        target = sa.select(trigger_version.c.target_name).where(trigger_version.c.version_id == run.version_id)
        conditions.append(target.scalar_subquery() == wanted.target)
    if before:
        conditions.append(sa.tuple_(*order) < (before.scheduled_instant, before.trigger_id, before.sequence))
    keys = sa.select(run.tenant_id, *order, run.attempt_count).where(run.tenant_id == wanted.tenant_id, *conditions)
    return keys.order_by(*(column.desc() for column in order))


async def page_of_keys(conn: Connection, wanted: RunFilter, before: RunKey | None, limit: int) -> list[ListedRun]:
    """Return up to `limit` matching runs that sort before the given one."""
    keys = matching_keys(wanted, before)
    if wanted.is_open:
        return await fetch_rows(ListedRun, conn, keys.limit(limit))
    until = min(filter(None, [wanted.until, before and before.scheduled_instant]), default=None)
    rows: list[ListedRun] = []
    for window in await windows.newest_first(conn, wanted.since, until):
        rows += await fetch_rows(
            ListedRun, conn, keys.where(fire.c.scheduled_instant.between(*window)).limit(limit - len(rows))
        )
        if len(rows) == limit:
            break
    return rows


def _open_conditions(wanted: RunFilter) -> list[sa.ColumnElement[bool]]:
    # The queue has no index by tenant, but a tenant's trigger ids all start with its hash.
    deadline = open_run.c.deadline
    return [
        open_run.c.trigger_id.between(*id_range_of_tenant(wanted.tenant_id)),
        deadline.is_(None) if wanted.state == "pending" else deadline.is_not(None),
        sa.false() if wanted.causes else sa.true(),
    ]


def _ended_conditions(wanted: RunFilter) -> list[sa.ColumnElement[bool]]:
    skip_cause, end_cause = fire.c.non_dispatch_cause, fire.c.end_cause
    conditions = [fire.c.state == wanted.state] if wanted.state else []
    if wanted.causes:
        conditions.append(sa.func.coalesce(skip_cause, end_cause).in_(wanted.causes))
    if wanted.dead_letters:
        conditions.append(sa.literal_column(IS_DEAD_LETTER, sa.Boolean))
        instant_from, ended_from = wanted.dead_letters
        conditions.append((fire.c.scheduled_instant >= instant_from) | (fire.c.finished_at >= ended_from))
    if wanted.needs_cause:
        conditions.append(skip_cause.is_not(None) | end_cause.is_not(None))  # the index `fire_with_cause`
    return conditions


async def load(conn: Connection, keys: Sequence[RunKey]) -> list[RunDetails]:
    """Return the runs in the order of their keys, leaving out those that do not exist."""
    found: dict[RunKey, RunDetails] = {}
    for values in windows.key_groups(keys):
        found |= {run.key: run for run in await fetch_rows(RunDetails, conn, _LOAD, values)}
    return [found[key] for key in keys if key in found]
