"""The `tenant_block` table: each period in which the platform blocked a tenant."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from scheduler.decisions.scheduling.blocks import NO_BLOCKS, Block, Blocks
from scheduler.decisions.scheduling.timeline import NEVER
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.storage.database import Connection, fetch_all
from schemas.tables.projections import RECORD_BLOCK, BlockState

_COLUMNS = ", ".join(("tenant_id", *Block._fields))
MAX_ENDED_BLOCKS = 1000  # of one tenant, that are read at once


async def record(conn: Connection, state: BlockState, now: datetime) -> None:
    """Begin or end a block, unless it is in that state already. Hold the lock on the projection's row."""
    await conn.execute(RECORD_BLOCK, state._asdict() | {"now": now})


async def load(
    conn: Connection, since: Mapping[str, datetime], policies: Mapping[str, TenantPolicy]
) -> dict[str, Blocks]:
    """Return the blocks that lasted beyond each tenant's time in `since`. A tenant with none is left out.

    Read the policies first. They decide whether a tenant is blocked now, so only then does a block in force count.
    """
    sql = f"""SELECT {_COLUMNS}
                FROM unnest(%s::text[], %s::timestamptz[]) wanted(id, since), LATERAL (
                     SELECT * FROM tenant_block WHERE tenant_id = wanted.id AND held_until > wanted.since
                      ORDER BY held_until DESC LIMIT {MAX_ENDED_BLOCKS}) ended
              UNION ALL
              SELECT {_COLUMNS} FROM tenant_block
               WHERE tenant_id = ANY(%s::text[]) AND ended_at IS NULL"""
    blocked = [tenant_id for tenant_id, policy in policies.items() if policy.blocked_reason]
    rows = await fetch_all(conn, sql, [list(since), list(since.values()), blocked])
    found = defaultdict(list)
    for tenant_id, cause, began_at, ended_at, held_from, held_until in rows:
        found[tenant_id].append(Block(cause, began_at, ended_at or NEVER, held_from, held_until or NEVER))
    return {tenant_id: Blocks(own) for tenant_id, own in found.items()}


async def of_tenant(conn: Connection, tenant: TenantPolicy, since: datetime) -> Blocks:
    found = await load(conn, {tenant.tenant_id: since}, {tenant.tenant_id: tenant})
    return found.get(tenant.tenant_id, NO_BLOCKS)
