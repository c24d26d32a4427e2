"""Redriving runs that were not delivered, and dismissing dead letters."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.decisions.delivery.redrive import Obstacle, check_redrivable, obstacle_to
from scheduler.decisions.owed import Recoverable
from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.overlap import MAX_WAITING, OpenRuns
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER
from scheduler.decisions.spec import Version
from scheduler.ids import BACKFILLED, SCHEDULED, RunKey
from scheduler.operations import lifecycle, run_writer, self_deletion
from scheduler.operations.runs import audit_run, check_period, enqueue_requested, lock_run
from scheduler.operations.transactions import Resources, TenantTransaction
from scheduler.storage import attempts, dead_letters, fires, open_runs, triggers, versions
from scheduler.storage.database import Connection
from scheduler.storage.dead_letters import Selection
from scheduler.storage.listings.runs import RunFilter
from scheduler.storage.targets import targets_by_id
from schemas.api.queries import DeadLettersQuery
from schemas.errors import Conflict

MAX_RUNS_PER_REQUEST = 10_000
_MAX_REFUSALS_LISTED = 100
# A bulk redrive leaves room in a schedule's backlog, so that its own instants are not skipped.
_REDRIVE_UP_TO_WAITING = MAX_WAITING // 2


class BulkResult(NamedTuple):
    """What a bulk request did. While `more` is true, repeating it takes further runs."""

    runs: int
    more: bool
    refused: Sequence[tuple[Obstacle, int]] = ()


async def listing_filter(conn: Connection, resources: Resources, tenant_id: str, query: DeadLettersQuery) -> RunFilter:
    """Return the filter that lists the tenant's dead letters. Refuse a schedule name that was never used."""
    if query.schedule:
        await lifecycle.history_id(conn, tenant_id, query.schedule)
    return RunFilter(
        tenant_id,
        since=query.since,
        until=query.until,
        target=query.target,
        schedule=query.schedule,
        dead_letters=Recoverable.at(await resources.clock.now(conn), resources.history),
    )


async def select(
    tx: TenantTransaction,
    *,
    target: str | None = None,
    schedule: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    include_paused: bool = False,
) -> Selection:
    """Turn a request's filters into a selection."""
    check_period(since, until)
    trigger_id = await lifecycle.history_id(tx.conn, tx.tenant_id, schedule) if schedule else None
    return Selection(
        tx.tenant_id,
        Recoverable.at(await tx.now(), tx.resources.history),
        since or LONG_AGO,
        until or NEVER,
        target,
        trigger_id,
        paused_since=LONG_AGO if include_paused else None,
        schedule=schedule,
    )


async def redrive(tx: TenantTransaction, key: RunKey) -> None:
    """Give one undelivered run a fresh budget under the same id, or refuse with the cause."""
    tx.refuse_if_blocked("redrive a run")
    run = await _lock_with_schedule(tx.conn, key)
    now = await tx.now()
    in_flight = await attempts.any_in_flight(tx.conn, key, now)  # first, so that a result stored meanwhile is seen
    last = await attempts.last_result(tx.conn, key)
    check_redrivable(
        run,
        Recoverable.at(now, tx.resources.history),
        attempt_delivered=last is not None and last.transport_result == "delivered",
        attempt_in_flight=in_flight,
        backfilled=run.sequence == SCHEDULED and bool(await fires.get(tx.conn, key._replace(sequence=BACKFILLED))),
    )
    for obstacle in (await _obstacles(tx.conn, [run.version])).values():
        raise Conflict(f"the run cannot be redriven: {obstacle.detail}", cause=obstacle.cause)
    audit_run(tx, "run.redrive", run, now)
    await requeue(tx, [run], now)


async def _lock_with_schedule(conn: Connection, key: RunKey) -> Run:
    await lifecycle.lock(conn, [key.trigger_id] if await fires.get(conn, key) else [])
    return await lock_run(conn, key)


async def _obstacles(conn: Connection, found: Collection[Version]) -> dict[str, Obstacle]:
    """Return, by version id, the obstacle of each version whose runs cannot be delivered."""
    schedules = await triggers.by_ids(conn, {version.trigger_id for version in found})
    targets = await targets_by_id(conn, {v.spec.target_id for v in found if v.spec.target_id})
    deleted = await versions.load(conn, {s.current_version for s in schedules.values() if s.state == "deleted"})
    # A schedule that deletes itself when done still lets its runs be redriven.
    gone = {last.trigger_id for last in deleted.values() if not last.spec.delete_when_done}
    obstacles = {}
    for version in found:
        target = targets.get(version.spec.target_id or "")
        if obstacle := obstacle_to(
            version,
            schedule_deleted=version.trigger_id in gone,
            target_kind=target.kind if target else None,
            verification_state=target.verification_state if target else None,
        ):
            obstacles[version.version_id] = obstacle
    return obstacles


async def redrive_many(tx: TenantTransaction, selection: Selection, *, dry_run: bool = False) -> BulkResult:
    """Redrive the oldest of the selected runs that can be delivered, and say why the others cannot."""
    tx.refuse_if_blocked("redrive runs")
    conn = tx.conn
    counts = await dead_letters.count_by_version(conn, selection)
    found = (await versions.load(conn, counts)).values()
    obstacles = await _obstacles(conn, found)
    refused: Counter[Obstacle] = Counter()
    for version_id, obstacle in obstacles.items():
        refused[obstacle] += counts[version_id]
    possible = sum(counts.values()) - refused.total()
    listed = refused.most_common(_MAX_REFUSALS_LISTED)
    if listed and not possible and not dry_run and (selection.target or selection.trigger_id):
        raise Conflict(f"none of the runs can be redriven: {listed[0][0].detail}", cause=listed[0][0].cause)
    if dry_run or not possible:
        return BulkResult(min(possible, MAX_RUNS_PER_REQUEST), possible > MAX_RUNS_PER_REQUEST, listed)

    # A schedule whose backlog is full takes no more, so its runs must not hide the other schedules'.
    backlogs = await open_runs.count(conn, {version.trigger_id for version in found}, _REDRIVE_UP_TO_WAITING * 2)
    full = {trigger_id for trigger_id, others in backlogs.items() if others.waiting >= _REDRIVE_UP_TO_WAITING}
    passed_over = [*obstacles, *(version.version_id for version in found if version.trigger_id in full)]
    keys = await dead_letters.oldest(conn, selection, MAX_RUNS_PER_REQUEST, but_not_versions=passed_over)
    await lifecycle.lock(conn, {key.trigger_id for key in keys})
    now = await tx.now()
    runs = await _not_backfilled(conn, await fires.lock_undelivered(conn, keys))
    count = await requeue(tx, runs, now, paced=True)
    tx.audit("run.redrive_many", now, selection.target, **_for_audit(selection, count))
    return BulkResult(count, possible > count, listed)


async def _not_backfilled(conn: Connection, runs: Sequence[Run]) -> list[Run]:
    """Leave out the cancelled runs whose instants a backfill took before their schedules were locked."""
    cancelled = [run.key for run in runs if run.state == "cancelled" and run.sequence == SCHEDULED]
    backfilled = await fires.existing(conn, [key._replace(sequence=BACKFILLED) for key in cancelled])
    taken = {key._replace(sequence=SCHEDULED) for key in backfilled}
    return [run for run in runs if run.key not in taken]


async def requeue(
    tx: TenantTransaction, runs: Sequence[Run], now: datetime, *, paced: bool = False, up_to_waiting: int | None = None
) -> int:
    """Queue ended runs again, and return how many fitted. The caller must have locked them and their schedules.

    Paced runs leave room in each schedule's backlog. Any other is refused if the backlog is full.
    """
    conn, trigger_ids = tx.conn, {run.version.trigger_id for run in runs}
    current = {each.trigger.trigger_id: each.version for each in await lifecycle.lock(conn, trigger_ids)}
    counts = await open_runs.count(conn, trigger_ids)
    reopened = []
    for run in runs:
        others = counts.setdefault(run.version.trigger_id, OpenRuns())
        if paced and others.waiting >= (up_to_waiting or _REDRIVE_UP_TO_WAITING):
            continue
        run.redrive(paced=paced and tx.tenant.catchup_rate_pct > 0)
        enqueue_requested(run, current.get(run.version.trigger_id, run.version).spec.overlap_policy, others, now)
        reopened.append(run)
    await run_writer.reopen(tx, reopened)
    await self_deletion.reconsider(conn, reopened)
    return len(reopened)


async def dismiss(tx: TenantTransaction, key: RunKey, reason: str | None) -> None:
    """Take one dead letter off the list. Its record stays, and it can still be redriven by its id."""
    run = await _lock_with_schedule(tx.conn, key)
    if not run.is_dead_letter:
        raise Conflict(f"the run is not a dead letter: it is {run.state}", cause="not_a_dead_letter")
    now = await tx.now()
    if await _dismiss(tx.conn, [run], now):
        audit_run(tx, "run.dismiss", run, now, reason=reason)


async def dismiss_many(
    tx: TenantTransaction, selection: Selection, reason: str | None, *, dry_run: bool = False
) -> BulkResult:
    keys = await dead_letters.oldest(tx.conn, selection, MAX_RUNS_PER_REQUEST + 1)
    keys, more = keys[:MAX_RUNS_PER_REQUEST], len(keys) > MAX_RUNS_PER_REQUEST
    if dry_run or not keys:
        return BulkResult(len(keys), more)
    await lifecycle.lock(tx.conn, {key.trigger_id for key in keys})
    now = await tx.now()
    count = await _dismiss(tx.conn, await fires.lock_undelivered(tx.conn, keys), now)
    tx.audit("run.dismiss_many", now, selection.target, **_for_audit(selection, count, reason=reason))
    return BulkResult(count, more)


async def _dismiss(conn: Connection, runs: Sequence[Run], now: datetime) -> int:
    await self_deletion.reconsider(conn, runs)
    return await dead_letters.dismiss(conn, [run.key for run in runs], now)


def _for_audit(selection: Selection, count: int, **more: Any) -> Mapping[str, Any]:
    detail = {
        "since": None if selection.since == LONG_AGO else selection.since,
        "until": None if selection.until == NEVER else selection.until,
        "include_paused": selection.paused_since is not None,
        "count": count,
    }
    return {"trigger_id": selection.trigger_id, "detail": detail | more}
