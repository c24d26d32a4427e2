"""Writing events to `tenant_status` and `tenant_entitlement`.

Each group of columns has a guard of its own, so its values do not depend on the order in which events arrive.
`blocked_through` does depend on it: a block that begins and ends within one batch is never stored, so is not noted.
An event that passes its guard and changes a value is written to the audit trail, so a repeat or a replay adds nothing.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.ext.asyncio import AsyncConnection

from schemas.platform_events import EntitlementEvent, StatusEvent, VerdictEvent
from schemas.tables.base import Texts
from schemas.tables.projections import ENTITLEMENT_BLOCKS, tenant_entitlement, tenant_status
from schemas.tables.tenants import audit_entry, tenant
from schemas.vocabulary import PLATFORM_ACTOR
from streams.parsing import Accepted, Rejected

Row = dict[str, Any]

_TENANT_IDS = sa.any_(sa.bindparam("tenant_ids", type_=Texts))


def _records(table: sa.Table, columns: Sequence[str]) -> sa.TableValuedAlias:
    """Return the rows of the JSON parameter `rows`, typed as those of the table."""
    rows = sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
    return sa.func.json_populate_recordset(sa.literal_column(f"NULL::{table.name}"), rows).table_valued(*columns)


def _blocked_through(table: sa.Table, upsert: Insert) -> sa.ColumnElement[Any]:
    """Return the column's new value, which changes only if the stored row blocks its tenant."""
    now = sa.func.clock_timestamp()
    if table is tenant_status:
        ends_block = table.c.status != "active", sa.func.least(upsert.excluded.occurred_at, now)
        return sa.case(ends_block, else_=table.c.blocked_through)
    return sa.case((sa.text(ENTITLEMENT_BLOCKS), now), else_=table.c.blocked_through)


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
        self._stored = (
            sa.select(*(table.c[name] for name in ["tenant_id", *rank, *values]))
            .where(table.c.tenant_id == _TENANT_IDS, table.c[rank[0]].is_not(None))
            .order_by(table.c.tenant_id)
            .with_for_update()
        )
        columns = ["tenant_id", *rank, *values, *if_new]
        rows = _records(table, columns)
        # One order of locking for all writers.
        upsert = insert(table).from_select(columns, sa.select(rows).order_by(rows.c.tenant_id))
        stored = sa.tuple_(*(table.c[name] for name in rank))
        offered = sa.tuple_(*(upsert.excluded[name] for name in rank))
        self._statement = upsert.on_conflict_do_update(
            index_elements=[table.c.tenant_id],
            set_={name: upsert.excluded[name] for name in [*rank, *values]}
            | {"updated_at": sa.func.now(), "blocked_through": _blocked_through(table, upsert)},
            where=table.c[rank[0]].is_(None) | (offered >= stored if later_wins_tie else offered > stored),
        )

    async def write(self, connection: AsyncConnection, rows: Sequence[Row]) -> None:
        if rows:
            await connection.execute(self._statement, {"rows": orjson.dumps(self._winners(rows)).decode()})

    async def write_audited(self, connection: AsyncConnection, rows: Sequence[Row], action: str) -> None:
        """Write the rows, with an audit entry for each one that changes a value, taking them in order."""
        if not rows:
            return
        found = await connection.execute(self._stored, {"tenant_ids": list({row["tenant_id"] for row in rows})})
        current: dict[str, Row] = {row["tenant_id"]: dict(row) for row in found.mappings()}
        entries = []
        for row in rows:
            tenant_id = row["tenant_id"]
            prior = current.get(tenant_id)
            if prior and not self._outranks(row, prior):
                continue
            current[tenant_id] = row
            if prior is None or any(row[name] != prior[name] for name in self._values):
                change = {"prior_value": prior and self._audited(prior), "detail": self._audited(row)}
                entries.append({"tenant_id": tenant_id, "subject": tenant_id, "action": action, **change})
        await self.write(connection, rows)
        if entries:
            await connection.execute(_AUDIT, {"rows": orjson.dumps(entries).decode()})

    def _outranks(self, row: Row, prior: Row) -> bool:
        offered, stored = ([each[name] for name in self._rank] for each in (row, prior))
        return offered >= stored if self._later_wins_tie else offered > stored

    def _audited(self, row: Row) -> Row:
        return {name: row[name] for name in [*self._values, *self._rank] if not name.endswith("_nanos")}

    def _winners(self, rows: Sequence[Row]) -> list[Row]:
        """Return each tenant's highest-ranking row, because one statement can change a row only once."""
        candidates = rows if self._later_wins_tie else rows[::-1]
        ranked = sorted(candidates, key=lambda row: [row[name] for name in self._rank])
        return list({row["tenant_id"]: row for row in ranked}.values())


_STATUS = _GuardedUpsert(tenant_status, ["occurred_at", "occurred_at_nanos"], ["status", "reason"])
_ADMIN_EMAILS = _GuardedUpsert(
    tenant_status, ["admin_emails_at", "admin_emails_at_nanos"], ["admin_emails"], if_new=["status", "occurred_at"]
)
_SNAPSHOT = _GuardedUpsert(tenant_entitlement, ["entitlement_version"], ["enabled", "limits"], later_wins_tie=False)
_VERDICT = _GuardedUpsert(
    tenant_entitlement, ["verdict_version", "verdict_at", "verdict_at_nanos"], ["verdict", "verdict_reason"]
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
    statuses, snapshots, verdicts, rejected = [], [], [], []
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
            snapshots.append(_snapshot_row(event))
        else:
            verdicts.append(_verdict_row(event))
    await _STATUS.write_audited(connection, statuses, "tenant.status")
    await _ADMIN_EMAILS.write(connection, [row for row in statuses if row["admin_emails"] is not None])
    await _SNAPSHOT.write_audited(connection, snapshots, "tenant.entitlement")
    await _VERDICT.write_audited(connection, verdicts, "tenant.verdict")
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
    }


def _verdict_row(event: VerdictEvent) -> Row:
    return {
        "tenant_id": event.tenant_id,
        "verdict": event.data.verdict,
        "verdict_version": event.data.entitlement_version,
        "verdict_reason": event.data.reason,
        "verdict_at": event.occurred_at.time,
        "verdict_at_nanos": event.occurred_at.nanos,
    }
