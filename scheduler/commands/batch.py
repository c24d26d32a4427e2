"""Applying some records of many tenants in one transaction.

Each tenant's records are applied in order, as far as they can be without waiting. Puts and deletes of all tenants are
stored together. Any other command runs its operation in a savepoint.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

import psycopg

from scheduler.commands.backlog import Record
from scheduler.commands.cpu_budget import CpuBudget, TooCostly
from scheduler.commands.parsing import parse_record, refusal
from scheduler.commands.rejections import Rejections, SentCommand
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.ids import parse_run_id
from scheduler.operations import job_reports, pauses, runs
from scheduler.operations.quotas import ScheduleCounts
from scheduler.operations.schedule_batch import Delete, MustWait, Put, ScheduleBatch
from scheduler.operations.transactions import TenantTransaction, Transaction, subtransaction
from scheduler.storage import (
    command_ids,
    outbox,
    rejected_commands,
    service_switches,
    suspensions,
    tenants,
    timer_holds,
)
from scheduler.storage.rejected_commands import RejectedCommand
from schemas.commands import (
    ACTOR,
    Command,
    PauseCommand,
    PutCommand,
    ReportCommand,
    ResumeCommand,
    RunCommand,
)
from schemas.errors import Conflict, DuecourseError, InvalidInput, NotFound

WITHIN_S = 0.5  # After this long a batch starts no further step, so that its tenants' locks are soon free again.
PLATFORM_AWAITED = timedelta(seconds=20)
_MAX_AWAITED_TENANTS = 200
_MAX_GROWTH = 5  # of a payload from its record to its stored form, as when 1e15 is written out
_SUPERSEDED = "id: it was rejected before, and a later command for the schedule has been applied since; use a new id"
_JUST_SENT = timedelta(minutes=1)


@dataclass
class BatchResult:
    done: Counter[str] = field(default_factory=Counter)  # how many of each tenant's records need nothing more
    set_aside: set[str] = field(default_factory=set)  # tenants that need a transaction of their own
    locked_out: set[str] = field(default_factory=set)  # tenants whose lock another transaction has
    postponed: set[str] = field(default_factory=set)  # tenants whose next record cannot be applied yet
    rejected: list[RejectedCommand] = field(default_factory=list)
    applied: int = 0
    repeated: int = 0


class _Item(NamedTuple):
    record: Record
    command: Command
    digest: str
    change: Put | Delete | None  # None for a type that runs its operation alone
    sent: SentCommand | None  # None for a type that names no schedule


class CommandBatch:
    def __init__(self, tx: Transaction, topic: str, counts: ScheduleCounts, *, alone: bool) -> None:
        """With `alone`, all records are one tenant's, and the caller paces the work."""
        self._tx = tx
        self._topic = topic
        self._counts = counts
        self._alone = alone
        self._budget = CpuBudget()
        self._result = BatchResult()
        self._queues: dict[str, deque[_Item | RejectedCommand]] = {}
        self._tenants: dict[str, TenantPolicy] = {}
        self._seen: set[str] = set()
        self._new_ids: list[str] = []
        self._rejections = Rejections()
        self._overflowing: set[str] = set()
        self._ends_at = 0.0

    async def apply(
        self, records: Mapping[str, Sequence[Record]], *, failure: DuecourseError | None = None
    ) -> BatchResult:
        """Apply what can be applied of each tenant's records. With `failure`, reject them for that instead."""
        conn = self._tx.conn
        await self._parse(records, failure)
        now = await self._tx.now()
        await self._lock_tenants()
        locked = self._queues.keys() & self._tenants.keys()
        await timer_holds.note_sources(conn, {key: records[key][0].partition for key in locked})
        await self._reject_unknown_tenants(now)
        self._reject_offboarded_tenants()
        items = [item for queue in self._queues.values() for item in queue if isinstance(item, _Item)]
        self._seen = await command_ids.seen(conn, {item.digest for item in items}, now)
        sent = (_as_sent(item) for queue in self._queues.values() for item in queue)
        await self._rejections.load(conn, [each for each in sent if each])
        self._overflowing = await outbox.overflowing(conn)
        self._ends_at = time.monotonic() + WITHIN_S
        while self._queues:
            await self._put_and_delete()
            await self._run_others()
            if time.monotonic() > self._ends_at:
                break
        await command_ids.save(conn, self._new_ids, now)
        await self._rejections.store(conn, now)
        if rejected := self._result.rejected:
            named = await tenants.load_policies(conn, {each.tenant_id for each in rejected if each.tenant_id})
            existing = {tenant_id for tenant_id, tenant in named.items() if not tenant.deleted}
            await rejected_commands.insert(conn, self._topic, rejected, existing, now)
        if obstacle := self._tx.resources.obstacle():
            raise obstacle
        return self._result

    async def _parse(self, records: Mapping[str, Sequence[Record]], failure: DuecourseError | None) -> None:
        ends_at = time.monotonic() + WITHIN_S
        for key, some in records.items():
            queue: deque[_Item | RejectedCommand] = deque()
            try:
                for record in some:
                    with self._budget.charging(key):
                        queue.append(_parsed(record, failure))
                    await self._budget.yield_now_and_then()
                    if time.monotonic() > ends_at:
                        break
            except TooCostly:
                self._result.set_aside.add(key)
            if queue:
                self._queues[key] = queue
            if time.monotonic() > ends_at:
                break

    async def _lock_tenants(self) -> None:
        conn = self._tx.conn
        wanted = {key for key, queue in self._queues.items() if any(isinstance(item, _Item) for item in queue)}
        locked = await tenants.lock_all(conn, wanted, wait=self._alone)
        found = await tenants.load_policies(conn, wanted)
        self._tenants = {tenant_id: tenant for tenant_id, tenant in found.items() if not tenant.deleted}
        if missing := self._tenants.keys() - locked:
            for tenant in await tenants.load(conn, missing):
                if tenant.created_at is None:  # known only to the platform so far
                    await tenants.create_row(conn, tenant.id)
                    locked |= await tenants.lock_all(conn, [tenant.id], wait=self._alone)
        for tenant_id in self._tenants.keys() - locked:
            self._stop(tenant_id, self._result.locked_out)

    def _reject_offboarded_tenants(self) -> None:
        """Reject the commands of tenants that the platform has deleted. Their jobs may still report."""
        for key in [key for key, tenant in self._tenants.items() if tenant.offboarded and key in self._queues]:
            error = Conflict(f"tenant_id: the platform has deleted the tenant {key}", cause="tenant_deleted")
            self._queues[key] = deque(
                refusal(item.record, item.command, error)
                if isinstance(item, _Item) and not isinstance(item.command, ReportCommand)
                else item
                for item in self._queues[key]
            )

    async def _reject_unknown_tenants(self, now: datetime) -> None:
        """Reject the commands of tenants that do not exist, once no platform event can be about to provision them."""
        unknown = {
            key: items[0].record
            for key in self._queues.keys() - self._tenants.keys()
            if (items := [item for item in self._queues[key] if isinstance(item, _Item)])
        }
        current_at = await suspensions.projections_current_at(self._tx.conn) if unknown else now
        for key, first in unknown.items():
            unsure = current_at < first.fetched_at
            if unsure and abs(now - first.fetched_at) < PLATFORM_AWAITED and len(unknown) <= _MAX_AWAITED_TENANTS:
                self._stop(key, self._result.postponed)
                continue
            error = NotFound(f"tenant_id: there is no tenant {key}", cause="unknown_tenant")
            self._queues[key] = deque(
                refusal(item.record, item.command, error) if isinstance(item, _Item) else item
                for item in self._queues[key]
            )

    async def _put_and_delete(self) -> None:
        """Apply each tenant's records up to its first command of another type."""
        leading = {key: list(takewhile(_is_stored_together, queue)) for key, queue in self._queues.items()}
        items = [item for some in leading.values() for item in some if isinstance(item, _Item)]
        batch = ScheduleBatch(self._tx, self._tenants, ACTOR, alone=self._alone)
        if fresh := [item for item in items if item.digest not in self._seen]:
            puts = [item.change for item in fresh if isinstance(item.change, Put)]
            deletes = {item.change.key for item in fresh if isinstance(item.change, Delete)}
            await batch.load(puts, deletes, self._counts)
            for step in () if self._alone else (batch.draft_ahead, batch.plan_ahead):
                await self._work_ahead(step, puts)
        ends_at = time.monotonic() + WITHIN_S
        for key, some in leading.items():
            for _ in some:
                if item := self._next(key):
                    assert item.change
                    if not batch.has_room_for(item.change.key):
                        self._stop(key)
                        break
                    with self._applying(item), self._budget.charging(key):
                        if isinstance(item.change, Put):
                            batch.put(item.change)
                        else:
                            batch.delete(item.change.key)
                await self._budget.yield_now_and_then()
                if key not in self._queues or time.monotonic() > ends_at:
                    break
            if some and time.monotonic() > ends_at:
                break
        await batch.store()

    async def _work_ahead(self, step: Callable[[Put], None], puts: Sequence[Put]) -> None:
        ends_at = time.monotonic() + WITHIN_S / 2
        for put in puts:
            with suppress(TooCostly), self._budget.charging(put.key[0]):
                step(put)
            await self._budget.yield_now_and_then()
            if time.monotonic() > ends_at:
                return

    async def _run_others(self) -> None:
        """Apply the commands of other types that are now first in their queues, one of each tenant in turn."""
        turns = deque(self._queues)
        while turns:
            key = turns.popleft()
            if key not in self._queues or _is_stored_together(self._queues[key][0]):
                continue
            if item := self._next(key):
                with self._applying(item), self._budget.charging(key):
                    async with subtransaction(self._tx, self._tenants[key], ACTOR) as tx:
                        await _run_operation(tx, item.command)
            turns.append(key)
            if time.monotonic() > self._ends_at:
                return

    def _next(self, key: str) -> _Item | None:
        """Return the tenant's next command, or None after dealing with a record that needs no operation now."""
        item = self._queues[key][0]
        if isinstance(item, RejectedCommand):
            self._reject(item)
        elif item.digest in self._seen:
            self._result.repeated += 1
        elif item.sent and self._rejections.is_superseded(item.sent):
            self._reject(refusal(item.record, item.command, Conflict(_SUPERSEDED, cause="superseded")))
        elif key in self._overflowing and isinstance(item.command, PutCommand | ResumeCommand):
            self._stop(key, self._result.postponed)  # The API would answer 503, and its caller would try again.
            return None
        else:
            return item
        self._finish(key)
        return None

    @contextmanager
    def _applying(self, item: _Item) -> Iterator[None]:
        """Record what becomes of the command that the block applies."""
        try:
            yield
        except (TooCostly, MustWait, psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            self._stop(item.record.key, self._result.set_aside)
            return
        except (InvalidInput, NotFound, Conflict) as error:
            self._reject(refusal(item.record, item.command, error))
        else:
            self._result.applied += 1
            self._seen.add(item.digest)
            self._new_ids.append(item.digest)
            if item.sent:
                self._rejections.note_applied(item.sent)
        self._finish(item.record.key)

    def _reject(self, rejection: RejectedCommand) -> None:
        self._result.rejected.append(rejection)
        if sent := _as_sent(rejection):
            self._rejections.note_rejected(sent)

    def _finish(self, key: str) -> None:
        self._result.done[key] += 1
        self._queues[key].popleft()
        if not self._queues[key]:
            del self._queues[key]

    def _stop(self, key: str, noted_in: set[str] | None = None) -> None:
        """Leave the tenant's remaining records for a later batch."""
        del self._queues[key]
        if noted_in is not None:
            noted_in.add(key)


def _parsed(record: Record, failure: DuecourseError | None) -> _Item | RejectedCommand:
    command = parse_record(record)
    if isinstance(command, RejectedCommand):
        return command
    if failure:
        return refusal(record, command, failure)
    digest = command_ids.digest_of(record.key, command.id)
    name = None if isinstance(command, ReportCommand) else command.data.name
    sent = SentCommand(record.key, name, command.id, command.occurred_at) if name else None
    return _Item(record, command, digest, _change(record, command), sent)


def _as_sent(item: _Item | RejectedCommand) -> SentCommand | None:
    """Return None for a command that names no schedule, or that can never be applied."""
    if isinstance(item, _Item):
        return item.sent
    if item.tenant_id and item.schedule_name and item.command_id and item.occurred_at:
        return SentCommand(item.tenant_id, item.schedule_name, item.command_id, item.occurred_at)
    return None


def _is_stored_together(item: _Item | RejectedCommand) -> bool:
    return isinstance(item, RejectedCommand) or item.change is not None


def _change(record: Record, command: Command) -> Put | Delete | None:
    if command.type == "schedule.put":
        size = _MAX_GROWTH * len(record.value or b"")
        return Put((record.key, command.data.name), command.data, size, command.occurred_at, command.id)
    return Delete((record.key, command.data.name)) if command.type == "schedule.delete" else None


async def _run_operation(tx: TenantTransaction, command: Command) -> None:
    match command:
        case PauseCommand():
            await pauses.pause(tx, command.data.name, command.data.reason, command.data.until)
        case ResumeCommand():
            await pauses.resume(tx, command.data.name, catch_up=command.data.catch_up)
        case RunCommand():
            await runs.run_now(tx, command.data.name, command.data.scheduled_at or await _instant_of_run(tx, command))
        case ReportCommand():
            run = parse_run_id(tx.tenant_id, command.data.run_id)
            await job_reports.store_outcome(tx, run, command.data.state, command.data.cause, ACTOR)


async def _instant_of_run(tx: TenantTransaction, command: RunCommand) -> datetime | None:
    """Return `occurred_at` as the run's instant, so that it has the same id after a restore. None stands for now."""
    now, sent_at = await tx.now(), command.occurred_at
    if not now - tx.resources.history + _JUST_SENT < sent_at <= now:
        return None
    if now - sent_at < _JUST_SENT:
        return sent_at
    lost = await service_switches.lost_period(tx.conn)
    return sent_at if lost and sent_at <= lost.through else None
