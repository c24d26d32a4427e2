"""The targets and calendars that versions refer to, as deciding and dispatching read them."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from scheduler.ids import FIRST_ID
from scheduler.pacing import Pacer
from scheduler.recurrence import Calendar
from scheduler.storage import parsed_calendars
from scheduler.storage.database import Connection, fetch_all, fetch_as, id_array
from schemas.vocabulary import TargetKind, VerificationState


class Target(NamedTuple):
    target_id: str
    tenant_id: str
    name: str
    kind: TargetKind
    endpoint: str
    verification_state: VerificationState
    held: bool
    timeout_s: float
    secret: bytes | None
    previous_secrets: bytes | None
    previous_secrets_until: list[datetime]
    headers: bytes | None
    url: bytes | None


_TARGETS = f"SELECT {', '.join(Target._fields)} FROM target"


async def targets_by_id(conn: Connection, target_ids: Collection[str]) -> dict[str, Target]:
    """Return the target that each id stands for. One that was deleted and made again is found by its name and kind."""
    found = await fetch_as(Target, conn, f"{_TARGETS} WHERE target_id = ANY(%s::uuid[])", [id_array(target_ids)])
    targets = {target.target_id: target for target in found}
    if gone := set(target_ids) - targets.keys() - {FIRST_ID}:
        sql = f"""SELECT gone.id, successor.* FROM unnest(%s::uuid[]) gone(id), LATERAL (
                    {_TARGETS} WHERE (tenant_id, name, kind) = (
                      SELECT tenant_id, target_name, action FROM trigger_version WHERE target_id = gone.id LIMIT 1)
                  ) successor"""
        targets |= {row[0]: Target(*row[1:]) for row in await fetch_all(conn, sql, [id_array(gone)])}
    return targets


async def targets_by_name(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Target]:
    if not names:
        return {}
    found = await fetch_as(
        Target, conn, f"{_TARGETS} WHERE tenant_id = %s AND name = ANY(%s)", [tenant_id, list(names)]
    )
    return {target.name: target for target in found}


async def calendars(conn: Connection, wanted: Collection[tuple[str, str]]) -> dict[str, dict[str, Calendar]]:
    """Take pairs of tenant and name, and return calendars by tenant and then by name."""
    found: dict[str, dict[str, Calendar]] = {}
    pacer = Pacer("")
    for entry in await parsed_calendars.listed(conn, wanted):
        if calendar := await parsed_calendars.load(conn, entry, pacer):
            found.setdefault(entry.tenant_id, {})[entry.name] = calendar
    return found


async def calendars_of(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Calendar]:
    return (await calendars(conn, {(tenant_id, name) for name in names})).get(tenant_id, {})
