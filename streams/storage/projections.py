"""Writing events to `tenant_status` and `tenant_entitlement`.

Each group of columns has a guard of its own, so the rows do not depend on the order in which events arrive.
"""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from schemas.platform_events import EntitlementEvent, StatusEvent, VerdictEvent
from schemas.tables.base import Texts
from schemas.tables.projections import tenant_entitlement, tenant_status
from schemas.tables.tenants import tenant
from streams.parsing import Accepted

Row = dict[str, Any]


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
        self._later_wins_tie = later_wins_tie
        columns = ["tenant_id", *rank, *values, *if_new]
        rows = sa.func.json_populate_recordset(
            sa.literal_column(f"NULL::{table.name}"), sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
        ).table_valued(*columns)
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
_DELETED = sa.select(tenant.c.tenant_id).where(
    tenant.c.tenant_id == sa.any_(sa.bindparam("tenant_ids", type_=Texts)), tenant.c.deleted_at.is_not(None)
)


async def write_events(connection: AsyncConnection, events: Sequence[Accepted]) -> None:
    """Apply the events, given in the order of their records.

    A deleted tenant's are dropped, so that its data stays purged.
    """
    if not events:
        return
    tenant_ids = list({accepted.event.tenant_id for accepted in events})
    deleted = set(await connection.scalars(_DELETED, {"tenant_ids": tenant_ids}))
    statuses, snapshots, verdicts = [], [], []
    for _, kind, event in events:
        if event.tenant_id in deleted:
            continue
        if isinstance(event, StatusEvent):
            statuses.append(_status_row(event, "suspended" if kind == "suspended" else "active"))
        elif isinstance(event, EntitlementEvent):
            snapshots.append(_snapshot_row(event))
        else:
            verdicts.append(_verdict_row(event))
    await _STATUS.write(connection, statuses)
    await _ADMIN_EMAILS.write(connection, [row for row in statuses if row["admin_emails"] is not None])
    await _SNAPSHOT.write(connection, snapshots)
    await _VERDICT.write(connection, verdicts)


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
