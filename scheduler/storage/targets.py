"""The `target` table. A writer must have the tenant's lock, except to store a slowdown."""

from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.decisions.delivery.target_limits import Slowdown, TargetLimits
from scheduler.ids import FIRST_ID
from scheduler.storage.database import Connection, fetch_all, fetch_column, fetch_row, fetch_rows, fetch_value, id_array
from schemas.placement import partition_of
from schemas.vocabulary import BodyFormat, HttpMethod, SlowdownCause, TargetKind, VerificationState


class StoredEndpoint(NamedTuple):
    """Where a target's messages go and in what form, as it is stored.

    Each field after `address` has two columns, `NAME` and `pending_NAME`, so that it changes together with the URL.
    """

    address: str  # a topic, a command, or the origin of a URL
    url: bytes | None = None
    headers: bytes | None = None
    method: HttpMethod = "POST"
    body: BodyFormat = "envelope"
    content_type: str | None = None
    auth: bytes | None = None
    tls: bytes | None = None


_ENDPOINT_FIELDS = StoredEndpoint._fields[1:]


@dataclass(frozen=True, slots=True)
class Target:
    """A row of `target`. Its bytes are encrypted, and of a URL the two endpoints show only the origin."""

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
    held_until_verified: bool = False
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
    method: HttpMethod = "POST"
    pending_method: HttpMethod | None = None
    body: BodyFormat = "envelope"
    pending_body: BodyFormat | None = None
    content_type: str | None = None
    pending_content_type: str | None = None
    auth: bytes | None = None
    pending_auth: bytes | None = None
    tls: bytes | None = None
    pending_tls: bytes | None = None
    verified_by_grant: bool = False
    passed_challenge: bool = False
    rate_per_s: float | None = None
    max_inflight: int | None = None
    retry_statuses: list[int] = field(default_factory=list)
    slowed_until: datetime | None = None
    slowdown_cause: SlowdownCause | None = None

    @property
    def current(self) -> StoredEndpoint:
        """The endpoint to which runs go."""
        return StoredEndpoint(self.endpoint, *(getattr(self, name) for name in _ENDPOINT_FIELDS))

    @property
    def pending(self) -> StoredEndpoint | None:
        """The endpoint that replaces the current one once it is verified."""
        if self.pending_endpoint is None:
            return None
        return StoredEndpoint(self.pending_endpoint, *(getattr(self, f"pending_{name}") for name in _ENDPOINT_FIELDS))

    @property
    def newest(self) -> StoredEndpoint:
        """The endpoint to which a challenge goes."""
        return self.pending or self.current

    def limits(self, now: datetime, unstored: Slowdown | None = None) -> TargetLimits | None:
        """Return what limits its attempts now, if anything does. `unstored` is a slowdown that is not stored yet."""
        slowdown = None
        if self.slowed_until or unstored:
            stored = self.slowed_until and self.slowdown_cause and Slowdown(self.slowed_until, self.slowdown_cause)
            slowdown = max((each for each in (stored, unstored) if each and each.applies(now)), default=None)
        limited = self.rate_per_s or self.max_inflight or slowdown
        return TargetLimits(self.rate_per_s, self.max_inflight, slowdown) if limited else None

    def sending_to(self, endpoint: StoredEndpoint) -> "Target":
        """Return a copy whose runs go to the endpoint, and that has no pending one."""
        columns = {name: getattr(endpoint, name) for name in _ENDPOINT_FIELDS}
        return replace(self.with_pending(None), endpoint=endpoint.address, **columns)

    def with_pending(self, endpoint: StoredEndpoint | None) -> "Target":
        columns: dict[str, Any] = {f"pending_{name}": getattr(endpoint, name, None) for name in _ENDPOINT_FIELDS}
        return replace(self, pending_endpoint=endpoint.address if endpoint else None, **columns)


_NAMES = Target.__slots__
_SELECT = f"SELECT {', '.join(_NAMES)} FROM target"


async def find(conn: Connection, tenant_id: str, name: str, *, lock: bool = False) -> Target | None:
    """Return the target. A writer must lock it, or it could put back a ciphertext that re-encryption has replaced."""
    sql = f"{_SELECT} WHERE tenant_id = %s AND name = %s {'FOR NO KEY UPDATE' if lock else ''}"
    return await fetch_row(Target, conn, sql, [tenant_id, name])


async def targets_by_id(conn: Connection, target_ids: Collection[str]) -> dict[str, Target]:
    """Return the target that each id stands for. One that was deleted and made again is found by its name and kind."""
    found = await fetch_rows(Target, conn, f"{_SELECT} WHERE target_id = ANY(%s::uuid[])", [id_array(target_ids)])
    targets = {target.target_id: target for target in found}
    if gone := set(target_ids) - targets.keys() - {FIRST_ID}:
        sql = """SELECT gone.id, target_id FROM unnest(%s::uuid[]) gone(id), LATERAL (
                   SELECT target_id FROM target WHERE (tenant_id, name, kind) = (
                     SELECT tenant_id, target_name, action FROM trigger_version WHERE target_id = gone.id LIMIT 1)
                 ) successor"""
        if successor_ids := dict(await fetch_all(conn, sql, [id_array(gone)])):
            successors = await targets_by_id(conn, successor_ids.values())
            targets |= {old: successors[new] for old, new in successor_ids.items() if new in successors}
    return targets


async def targets_by_keys(conn: Connection, keys: Collection[tuple[str, str]]) -> list[Target]:
    """Return the targets among these pairs of tenant and name."""
    if not keys:
        return []
    sql = f"""SELECT found.* FROM unnest(%s::text[], %s::text[]) wanted(owner, called), LATERAL (
                {_SELECT} WHERE tenant_id = owner AND name = called LIMIT 1) found"""
    return await fetch_rows(Target, conn, sql, [[tenant_id for tenant_id, _ in keys], [name for _, name in keys]])


async def targets_by_name(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Target]:
    return {target.name: target for target in await targets_by_keys(conn, [(tenant_id, name) for name in names])}


async def lock_with_clear_urls(conn: Connection, after_id: str, limit: int) -> list[Target]:
    """Lock the targets whose URL an earlier release stored unencrypted. The condition is that of an index."""
    sql = f"""{_SELECT}
               WHERE target_id > %s AND kind = 'http'
                 AND (url IS NULL OR pending_endpoint IS NOT NULL AND pending_url IS NULL)
               ORDER BY target_id LIMIT %s FOR NO KEY UPDATE"""
    return await fetch_rows(Target, conn, sql, [after_id, limit])


async def page(conn: Connection, tenant_id: str, after: str | None, limit: int) -> list[Target]:
    sql = f"{_SELECT} WHERE tenant_id = %s AND name > %s ORDER BY name LIMIT %s"
    return await fetch_rows(Target, conn, sql, [tenant_id, after or "", limit])


async def lock_of_kinds(conn: Connection, tenant_id: str, kinds: list[str]) -> AsyncIterator[Target]:
    """Lock and yield the tenant's targets of these kinds. It reads a few at a time, because one may be large."""
    sql = f"{_SELECT} WHERE tenant_id = %s AND kind = ANY(%s) AND name > %s ORDER BY name LIMIT 100 FOR NO KEY UPDATE"
    after = ""
    while found := await fetch_rows(Target, conn, sql, [tenant_id, kinds, after]):
        for target in found:
            yield target
        after = found[-1].name


async def count(conn: Connection, tenant_id: str) -> int:
    return int(await fetch_value(conn, "SELECT count(*) FROM target WHERE tenant_id = %s", [tenant_id]))


async def save(conn: Connection, target: Target) -> None:
    await conn.execute(
        f"""INSERT INTO target ({", ".join(_NAMES)}) VALUES ({", ".join(f"%({name})s" for name in _NAMES)})
            ON CONFLICT (target_id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _NAMES)}""",
        asdict(target),
    )


async def store_slowdowns(conn: Connection, slowdowns: Mapping[str, Slowdown], now: datetime) -> set[str]:
    """Store the slowdown of each target id, unless a longer one applies. Return the ids that were locked or gone."""
    sql = f"{_SELECT} WHERE target_id = ANY(%s::uuid[]) FOR NO KEY UPDATE SKIP LOCKED"
    locked = await fetch_rows(Target, conn, sql, [id_array(slowdowns)])
    limits = {target.target_id: target.limits(now, slowdowns[target.target_id]) for target in locked}
    await conn.cursor().executemany(
        "UPDATE target SET slowed_until = %s, slowdown_cause = %s WHERE target_id = %s",
        [(*limit.slowdown, target_id) for target_id, limit in limits.items() if limit and limit.slowdown],
    )
    return slowdowns.keys() - limits.keys()


async def delete(conn: Connection, target_id: str) -> None:
    await conn.execute("DELETE FROM target WHERE target_id = %s", [target_id])


async def schedules_using(conn: Connection, target_id: str, limit: int) -> list[str]:
    sql = """SELECT t.name FROM trigger_version v JOIN trigger t USING (trigger_id)
              WHERE v.target_id = %s AND t.current_version = v.version_id AND t.state <> 'deleted' LIMIT %s"""
    return await fetch_column(conn, sql, [target_id, limit])


async def has_open_runs(conn: Connection, target: Target) -> bool:
    """Return whether an open run uses the target. Each phase is asked apart, because it has an index of its own."""
    own = "SELECT FROM open_run WHERE partition_id = %(partition)s AND tenant_id = %(tenant)s AND lane = %(id)s AND"
    phases = ("ready_at IS NOT NULL", "deadline IS NOT NULL", "phase = 'blocked'")
    sql = "SELECT " + " OR ".join(f"EXISTS ({own} {phase})" for phase in phases)
    values = {"partition": partition_of(target.tenant_id), "tenant": target.tenant_id, "id": target.target_id}
    return bool(await fetch_value(conn, sql, values))
