"""What operations run in: the process's resources, and one transaction with all that it must commit."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from scheduler.decisions.tenant_policy import BLOCKED_SENTENCES, TenantPolicy
from scheduler.key_ring import KeyRing
from scheduler.metrics import EndedRun, count_runs
from scheduler.operations.quotas import ScheduleCounts
from scheduler.storage import audit, outbox, tenants, wakeups
from scheduler.storage.audit import AuditEntry
from scheduler.storage.database import Clock, Connection, Database, DatabaseClock, savepoint
from scheduler.storage.notifier import Notifier
from scheduler.storage.tenants import load_policies
from scheduler.storage.wakeups import Wakeups
from schemas.errors import Conflict, NotFound, Unavailable
from schemas.events import EventType, Publication
from schemas.vocabulary import SYSTEM_ACTOR

# Pausing and deleting are always allowed. Without these, a tenant can do each only once for a schedule.
_NEED_OUTBOX_ROOM = {EventType.CREATED, EventType.UPDATED, EventType.RESUMED}


@dataclass
class Resources:
    """What a process's operations work with. The monitor keeps `history` current and supplies `obstacle`."""

    database: Database
    key_ring: KeyRing
    history: timedelta = timedelta(days=90)
    clock: Clock = field(default_factory=DatabaseClock)
    obstacle: Callable[[], Unavailable | None] = lambda: None  # why nothing may be decided or changed now
    notifier: Notifier | None = None  # Without one, a transaction's hints are part of its commit.
    schedule_counts: ScheduleCounts = field(default_factory=ScheduleCounts)


@dataclass
class Transaction:
    """One transaction. Its events and audit entries are gathered, and written by the commit at the latest."""

    resources: Resources
    conn: Connection
    events: Publication = field(default_factory=Publication)
    audit_entries: list[AuditEntry] = field(default_factory=list)
    wakeups: Wakeups = field(default_factory=Wakeups)
    runs_ended: list[EndedRun] = field(default_factory=list)

    @property
    def has_deleted(self) -> bool:
        """Whether it has deleted a schedule."""
        return EventType.DELETED in self.events.kinds

    async def now(self) -> datetime:
        return await self.resources.clock.now(self.conn)

    async def flush(self) -> None:
        """Write the audit entries and outbox events that have been gathered so far."""
        entries, events = self.audit_entries[:], self.events.outbox[:]
        # Cleared in place, because a `TenantTransaction` shares the lists with its `Transaction`.
        self.audit_entries.clear()
        self.events.outbox.clear()
        if entries:
            await audit.write(self.conn, entries)
        if events:
            await outbox.write(self.conn, events)
            if self.resources.notifier:
                self.wakeups.relay = True
            else:
                await wakeups.notify(self.conn, Wakeups(relay=True))


@dataclass(kw_only=True)
class TenantTransaction(Transaction):
    """A transaction that holds its tenant's lock. Locks are taken in the order tenant, due row, open run."""

    tenant: TenantPolicy
    actor: str

    @property
    def tenant_id(self) -> str:
        return self.tenant.tenant_id

    async def now(self) -> datetime:
        """Return the time of the change, or refuse the change if the clock or the keys cannot be trusted."""
        moment = await super().now()
        if obstacle := self.resources.obstacle():
            raise obstacle
        return moment

    def audit(
        self,
        action: str,
        at: datetime,
        subject: str | None = None,
        *,
        trigger_id: str | None = None,
        prior_value: Any = None,
        detail: Any = None,
    ) -> None:
        entry = AuditEntry(self.tenant_id, self.actor, action, at, subject, trigger_id, prior_value, detail)
        self.audit_entries.append(entry)

    def refuse_if_blocked(self, what: str) -> None:
        refuse_if_blocked(self.tenant, what)


class DryRun(TenantTransaction):
    """A tenant's transaction that will be rolled back, and so writes no events or audit entries."""

    async def flush(self) -> None:
        self.audit_entries.clear()
        self.events.outbox.clear()


def refuse_if_blocked(tenant: TenantPolicy, what: str) -> None:
    if reason := tenant.blocked_reason:
        raise Conflict(f"cannot {what}: {BLOCKED_SENTENCES[reason]} ({reason})", cause=reason)


async def existing_tenant(conn: Connection, tenant_id: str) -> TenantPolicy:
    tenant_policy = (await load_policies(conn, [tenant_id])).get(tenant_id)
    if tenant_policy is None or tenant_policy.deleted:
        raise NotFound(f"there is no tenant {tenant_id}")
    return tenant_policy


@asynccontextmanager
async def transaction(resources: Resources) -> AsyncIterator[Transaction]:
    """Open a transaction outside the worker, which commits when the block ends."""
    async with resources.database.transaction() as conn:
        tx = Transaction(resources, conn)
        yield tx
        await tx.flush()
        if tx.events.best_effort:
            await outbox.leave_announcements(conn, tx.events.best_effort)
            tx.wakeups.loops.add("announcements")
        if not resources.notifier:
            await wakeups.notify(conn, tx.wakeups)
    if resources.notifier:
        resources.notifier.send_soon(tx.wakeups)
    count_runs(tx.runs_ended)


@asynccontextmanager
async def tenant_transaction(
    resources: Resources, tenant_id: str, actor: str, *, create: bool = False
) -> AsyncIterator[TenantTransaction]:
    """Open a transaction that has the tenant's lock. With `create`, an unknown tenant is created."""
    async with transaction(resources) as tx:
        if not await tenants.lock(tx.conn, tenant_id):
            if not create:
                await existing_tenant(tx.conn, tenant_id)  # known only to the platform so far
            await tenants.create_row(tx.conn, tenant_id)
            await tenants.lock(tx.conn, tenant_id)
        tenant = (await load_policies(tx.conn, [tenant_id]))[tenant_id]
        if tenant.deleted and create:
            why = f"the tenant {tenant_id} was deleted, and its id cannot be used again"
            raise Conflict(why, cause="tenant_deleted")
        if tenant.deleted:
            raise NotFound(f"there is no tenant {tenant_id}")
        yield TenantTransaction(**vars(tx), tenant=tenant, actor=actor)
        if tx.events.kinds & _NEED_OUTBOX_ROOM and await outbox.is_overflowing(tx.conn, tenant_id):
            raise Unavailable(
                "too many of this tenant's events are waiting for Kafka; until they have left, schedules can be paused "
                "and deleted, but not saved or resumed",
                cause="outbox_full",
            )


@asynccontextmanager
async def subtransaction(tx: Transaction, tenant: TenantPolicy, actor: str) -> AsyncIterator[TenantTransaction]:
    """Open a savepoint for a tenant that `tx` has locked. If the block raises, its events go with its writes."""
    inner = TenantTransaction(tx.resources, tx.conn, wakeups=tx.wakeups, tenant=tenant, actor=actor)
    async with savepoint(tx.conn):
        yield inner
    tx.events.outbox += inner.events.outbox
    tx.events.best_effort += inner.events.best_effort
    tx.audit_entries += inner.audit_entries
    tx.runs_ended += inner.runs_ended


async def try_system_transaction(tx: Transaction, tenant_id: str) -> TenantTransaction | None:
    """Lock the tenant for a write by the service itself. Return None, without waiting, if it is locked."""
    if not await tenants.lock(tx.conn, tenant_id, wait=False):
        return None
    tenant = (await load_policies(tx.conn, [tenant_id]))[tenant_id]
    return TenantTransaction(**vars(tx), tenant=tenant, actor=SYSTEM_ACTOR)
