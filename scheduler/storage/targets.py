"""`target`, as the API reads and writes it. Writers hold the tenant's lock."""

from dataclasses import astuple, dataclass, field
from datetime import datetime

from scheduler.storage.database import Connection, fetch_as, fetch_column, fetch_value
from schemas.placement import partition_of
from schemas.vocabulary import TargetKind, VerificationState


@dataclass(frozen=True, slots=True)
class StoredTarget:
    """URLs, secrets and headers are sealed. An http target's `endpoint` and `pending_endpoint` are origins."""

    target_id: str
    tenant_id: str
    name: str
    kind: TargetKind
    endpoint: str
    timeout_s: float
    created_at: datetime
    updated_at: datetime
    revision: int = 1
    held: bool = False
    pending_endpoint: str | None = None
    verification_state: VerificationState = "pending"
    verified_at: datetime | None = None
    verification_error: str | None = None
    secret: bytes | None = None
    previous_secrets: bytes | None = None
    previous_secrets_until: list[datetime] = field(default_factory=list)
    headers: bytes | None = None
    pending_headers: bytes | None = None
    url: bytes | None = None
    pending_url: bytes | None = None


_NAMES = StoredTarget.__slots__
_SELECT = f"SELECT {', '.join(_NAMES)} FROM target WHERE tenant_id = %s"


async def find(conn: Connection, tenant_id: str, name: str, *, lock: bool = False) -> StoredTarget | None:
    """A writer also locks the row, or it could put back a ciphertext that re-encryption has just replaced."""
    sql = f"{_SELECT} AND name = %s {'FOR NO KEY UPDATE' if lock else ''}"
    return next(iter(await fetch_as(StoredTarget, conn, sql, [tenant_id, name])), None)


async def lock_with_clear_urls(conn: Connection, after_id: str, limit: int) -> list[StoredTarget]:
    sql = f"""SELECT {", ".join(_NAMES)} FROM target
               WHERE target_id > %s AND kind = 'http'
                 AND (url IS NULL OR pending_endpoint IS NOT NULL AND pending_url IS NULL)
               ORDER BY target_id LIMIT %s FOR NO KEY UPDATE"""
    return await fetch_as(StoredTarget, conn, sql, [after_id, limit])


async def page(conn: Connection, tenant_id: str, after: str | None, limit: int) -> list[StoredTarget]:
    sql = f"{_SELECT} AND name > %s ORDER BY name LIMIT %s"
    return await fetch_as(StoredTarget, conn, sql, [tenant_id, after or "", limit])


async def needing_grants(conn: Connection, tenant_id: str) -> list[StoredTarget]:
    return await fetch_as(StoredTarget, conn, f"{_SELECT} AND kind <> 'http' ORDER BY name", [tenant_id])


async def count(conn: Connection, tenant_id: str) -> int:
    return int(await fetch_value(conn, "SELECT count(*) FROM target WHERE tenant_id = %s", [tenant_id]))


async def save(conn: Connection, target: StoredTarget) -> None:
    await conn.execute(
        f"""INSERT INTO target ({", ".join(_NAMES)}) VALUES ({", ".join(["%s"] * len(_NAMES))})
            ON CONFLICT (target_id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _NAMES)}""",
        astuple(target),
    )


async def delete(conn: Connection, target_id: str) -> None:
    await conn.execute("DELETE FROM target WHERE target_id = %s", [target_id])


async def schedules_using(conn: Connection, target_id: str, limit: int) -> list[str]:
    sql = """SELECT t.name FROM trigger_version v JOIN trigger t USING (trigger_id)
              WHERE v.target_id = %s AND t.current_version = v.version_id AND t.state <> 'deleted' LIMIT %s"""
    return await fetch_column(conn, sql, [target_id, limit])


async def has_open_runs(conn: Connection, target: StoredTarget) -> bool:
    """Each phase has an index of its own."""
    own = "SELECT FROM open_run WHERE partition_id = %(partition)s AND tenant_id = %(tenant)s AND lane = %(id)s AND"
    phases = ("ready_at IS NOT NULL", "deadline IS NOT NULL", "phase = 'blocked'")
    sql = "SELECT " + " OR ".join(f"EXISTS ({own} {phase})" for phase in phases)
    values = {"partition": partition_of(target.tenant_id), "tenant": target.tenant_id, "id": target.target_id}
    return bool(await fetch_value(conn, sql, values))
