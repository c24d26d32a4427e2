"""Writing events to `tenant_status` and `tenant_entitlement`, and the blocks that they begin and end to `tenant_block`.

Each group of columns has a guard of its own, so its values do not depend on the order in which events arrive.
An event that passes its guard and changes a value is written to the audit trail, so a repeat or a replay adds nothing.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from schemas.platform_events import EntitlementEvent, StatusEvent, VerdictEvent
from schemas.tables.base import Texts
from schemas.tables.projections import RECORD_BLOCK, BlockState, tenant_block, tenant_entitlement, tenant_status
from schemas.tables.tenants import audit_entry, tenant
from schemas.vocabulary import PLATFORM_ACTOR, BlockedReason
from streams import blocks
from streams.parsing import Accepted, Rejected
from streams.storage.connection import read_clock

Row = dict[str, Any]

_TENANT_IDS = sa.any_(sa.bindparam("tenant_ids", type_=Texts))


def _records(table: sa.Table, columns: Sequence[str]) -> sa.TableValuedAlias:
    """Return the rows of the JSON parameter `rows`, typed as those of the table."""
    rows = sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
    return sa.func.json_populate_recordset(sa.literal_column(f"NULL::{table.name}"), rows).table_valued(*columns)


class _GuardedUpsert:
    """Sets `rank` and `values` on a tenant's row, unless the row's rank is higher."""

    def __init__(
        self,
        table: sa.Table,
        rank: list[str],
        values: list[str],
        *,
        later_wins_tie: bool = True,
        if_new: Sequence[str] = (),
    ) -> None:
        self._rank = rank
        self._values = values
        self._later_wins_tie = later_wins_tie
        columns = ["tenant_id", *rank, *values, *if_new]
        rows = _records(table, columns)
        # One order of locking for all writers.
        upsert = insert(table).from_select(columns, sa.select(rows).order_by(rows.c.tenant_id))
        stored = sa.tuple_(*(table.c[name] for name in rank))
        offered = sa.tuple_(*(upsert.excluded[name] for name in rank))
        self._statement = upsert.on_conflict_do_update(
            index_elements=[table.c.tenant_id],
            set_={name: upsert.excluded[name] for name in [*rank, *values]} | {"updated_at": sa.func.now()},
            where=table.c[rank[0]].is_(None) | (offered >= stored if later_wins_tie else offered > stored),
        )

    async def write(self, connection: AsyncConnection, rows: Sequence[Row]) -> None:
        if rows:
            await connection.execute(self._statement, {"rows": orjson.dumps(self._winners(rows)).decode()})

    def accepts(self, row: Row, stored: Row) -> bool:
        if stored.get(self._rank[0]) is None:
            return True
        offered, prior = ([each[name] for name in self._rank] for each in (row, stored))
        return offered >= prior if self._later_wins_tie else offered > prior

    def audited_change(self, row: Row, stored: Row) -> Row | None:
        """Return what the audit trail shows of an accepted row, or None if it changes no value."""
        is_first = stored.get(self._rank[0]) is None
        if not is_first and all(row[name] == stored[name] for name in self._values):
            return None
        return {"prior_value": None if is_first else self._audited(stored), "detail": self._audited(row)}

    def _audited(self, row: Row) -> Row:
        return {name: row[name] for name in [*self._values, *self._rank] if not name.endswith("_nanos")}

    def _winners(self, rows: Sequence[Row]) -> list[Row]:
        """Return each tenant's highest-ranking row, because one statement can change a row only once."""
        candidates = rows if self._later_wins_tie else rows[::-1]
        ranked = sorted(candidates, key=lambda row: [row[name] for name in self._rank])
        return list({row["tenant_id"]: row for row in ranked}.values())


class _Projection:
    """One table, with the audit action of each of its guarded groups of columns."""

    def __init__(
        self, table: sa.Table, actions: dict[_GuardedUpsert, str], causes: Callable[[Row], dict[BlockedReason, bool]]
    ) -> None:
        self._actions = actions
        self._causes = causes
        self._stored = (
            sa.select(table).where(table.c.tenant_id == _TENANT_IDS).order_by(table.c.tenant_id).with_for_update()
        )

    async def write(self, connection: AsyncConnection, offers: Sequence[tuple[_GuardedUpsert, Row]]) -> None:
        """Write the rows. They are audited, and begin and end blocks, as if they came one at a time."""
        if not offers:
            return
        tenant_ids = {row["tenant_id"] for _, row in offers}
        current = await self._lock(connection, tenant_ids)
        new = tenant_ids - current.keys()
        entries, states = [], []
        for upsert, row in offers:
            tenant_id = row["tenant_id"]
            stored = current.get(tenant_id, {})
            if not upsert.accepts(row, stored):
                continue
            current[tenant_id] = stored | row
            if change := upsert.audited_change(row, stored):
                entries.append({"tenant_id": tenant_id, "subject": tenant_id, "action": self._actions[upsert]} | change)
            states += self._states(current[tenant_id], row["occurred_at"])
        for upsert in self._actions:
            await upsert.write(connection, [row for own, row in offers if own is upsert])
        if entries:
            await connection.execute(_AUDIT, {"rows": orjson.dumps(entries).decode()})
        # A row that did not exist could not be locked, so a repair may have written it since, and outrank the events.
        written = await self._lock(connection, new) if new else {}
        repaired = {name for name, row in written.items() if self._causes(row) != self._causes(current[name])}
        states = [state for state in states if state.tenant_id not in repaired]
        for name in repaired:
            states += self._states(written[name], written[name]["updated_at"])
        if states:
            await _record_blocks(connection, states)

    def _states(self, row: Row, since: datetime) -> list[BlockState]:
        return [BlockState(row["tenant_id"], cause, holds, since) for cause, holds in self._causes(row).items()]

    async def _lock(self, connection: AsyncConnection, tenant_ids: set[str]) -> dict[str, Row]:
        found = await connection.execute(self._stored, {"tenant_ids": list(tenant_ids)})
        return {row["tenant_id"]: dict(row) for row in found.mappings()}


async def _record_blocks(connection: AsyncConnection, states: Sequence[BlockState]) -> None:
    """Record those of the states that begin or end a block, in order. A time in the future counts as now."""
    found = await connection.execute(_IN_FORCE, {"tenant_ids": list({state.tenant_id for state in states})})
    in_force = {(row.tenant_id, row.cause): True for row in found}
    changes = []
    for state in states:
        if state.blocks != in_force.get((state.tenant_id, state.cause), False):
            in_force[state.tenant_id, state.cause] = state.blocks
            changes.append(state)
    if changes:
        now = await read_clock(connection)
        # A start that is too early drops runs, so a start is clamped to the later of the two clocks.
        latest = {True: max(now, datetime.now(UTC)), False: now}
        clamped = [state._replace(since=min(state.since, latest[state.blocks])) for state in changes]
        await connection.exec_driver_sql(RECORD_BLOCK, [state._asdict() | {"now": now} for state in clamped])


_STATUS = _GuardedUpsert(tenant_status, ["occurred_at", "occurred_at_nanos"], ["status", "reason"])
_ADMIN_EMAILS = _GuardedUpsert(
    tenant_status, ["admin_emails_at", "admin_emails_at_nanos"], ["admin_emails"], if_new=["status", "occurred_at"]
)
_SNAPSHOT = _GuardedUpsert(tenant_entitlement, ["entitlement_version"], ["enabled", "limits"], later_wins_tie=False)
_VERDICT = _GuardedUpsert(
    tenant_entitlement, ["verdict_version", "verdict_at", "verdict_at_nanos"], ["verdict", "verdict_reason"]
)
_STATUSES = _Projection(tenant_status, {_STATUS: "tenant.status"}, blocks.of_status)
_ENTITLEMENTS = _Projection(
    tenant_entitlement, {_SNAPSHOT: "tenant.entitlement", _VERDICT: "tenant.verdict"}, blocks.of_entitlement
)
_IN_FORCE = sa.select(tenant_block.c.tenant_id, tenant_block.c.cause).where(
    tenant_block.c.tenant_id == _TENANT_IDS, tenant_block.c.ended_at.is_(None)
)
_AUDITED = ["tenant_id", "subject", "action", "prior_value", "detail"]
_AUDIT = insert(audit_entry).from_select(
    [*_AUDITED, "actor", "at"], sa.select(_records(audit_entry, _AUDITED), sa.literal(PLATFORM_ACTOR), sa.func.now())
)
_PURGED = sa.select(tenant.c.tenant_id, tenant.c.deleted_at).where(
    tenant.c.tenant_id == _TENANT_IDS, tenant.c.deleted_at.is_not(None)
)


async def write_events(connection: AsyncConnection, events: Sequence[Accepted]) -> list[Rejected]:
    """Apply the events, given in the order of their records. Return those that came after their tenant's purge.

    A purged tenant's earlier events are passed over, so that a replay neither brings its data back nor floods the
    rejected events.
    """
    found = await connection.execute(_PURGED, {"tenant_ids": list({each.event.tenant_id for each in events})})
    purged: dict[str, datetime] = {row.tenant_id: row.deleted_at for row in found}
    statuses, entitlements, rejected = [], [], []
    for record, kind, event in events:
        if purged_at := purged.get(event.tenant_id):
            published_ms = record.timestamp_ms or 0
            if not 0 < published_ms < purged_at.timestamp() * 1000 - 1 or event.occurred_at.time >= purged_at:
                why = (
                    f"tenant_id: the operator has deleted the tenant {event.tenant_id}, and its id cannot be used again"
                )
                rejected.append(Rejected(record, why))
        elif isinstance(event, StatusEvent):
            statuses.append(_status_row(event, kind if kind in ("suspended", "deleted") else "active"))
        elif isinstance(event, EntitlementEvent):
            entitlements.append((_SNAPSHOT, _snapshot_row(event)))
        else:
            entitlements.append((_VERDICT, _verdict_row(event)))
    await _STATUSES.write(connection, [(_STATUS, row) for row in statuses])
    await _ADMIN_EMAILS.write(connection, [row for row in statuses if row["admin_emails"] is not None])
    await _ENTITLEMENTS.write(connection, entitlements)
    return rejected


def _status_row(event: StatusEvent, status: str) -> Row:
    return {
        "tenant_id": event.tenant_id,
        "status": status,
        "reason": event.data and event.data.reason,
        "occurred_at": event.occurred_at.time,
        "occurred_at_nanos": event.occurred_at.nanos,
        "admin_emails": event.data and event.data.admin_emails,
        "admin_emails_at": event.occurred_at.time,
        "admin_emails_at_nanos": event.occurred_at.nanos,
    }


def _snapshot_row(event: EntitlementEvent) -> Row:
    return {
        "tenant_id": event.tenant_id,
        "entitlement_version": event.data.entitlement_version,
        "enabled": event.data.enabled,
        "limits": event.data.limits.model_dump(exclude_unset=True) if event.data.limits else {},
        "occurred_at": event.occurred_at.time,
    }


def _verdict_row(event: VerdictEvent) -> Row:
    return {
        "tenant_id": event.tenant_id,
        "verdict": event.data.verdict,
        "verdict_version": event.data.entitlement_version,
        "verdict_reason": event.data.reason,
        "verdict_at": event.occurred_at.time,
        "verdict_at_nanos": event.occurred_at.nanos,
        "occurred_at": event.occurred_at.time,
    }
