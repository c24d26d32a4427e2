"""The targets and calendars that versions refer to, as deciding and dispatching read them."""

from collections.abc import Collection
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import orjson

from scheduler.recurrence import Calendar, parse_calendar
from scheduler.storage.database import Connection, as_json, fetch_all, fetch_as, id_array
from schemas.errors import InvalidInput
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
    previous_secret: bytes | None
    previous_secret_until: datetime | None
    headers: bytes | None


_TARGETS = f"SELECT {', '.join(Target._fields)} FROM target"


async def targets_by_id(conn: Connection, target_ids: Collection[str]) -> dict[str, Target]:
    found = await fetch_as(Target, conn, f"{_TARGETS} WHERE target_id = ANY(%s::uuid[])", [id_array(target_ids)])
    return {target.target_id: target for target in found}


async def targets_by_name(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Target]:
    if not names:
        return {}
    found = await fetch_as(
        Target, conn, f"{_TARGETS} WHERE tenant_id = %s AND name = ANY(%s)", [tenant_id, list(names)]
    )
    return {target.name: target for target in found}


class DamagedCalendar(Calendar):
    """Stands for stored content that no longer parses, so that only the schedules that use it are set aside."""

    def __init__(self, fault: InvalidInput) -> None:
        self._fault = str(fault)

    def excludes(self, instant: datetime, zone: object) -> bool:
        raise InvalidInput("calendars", f"a stored calendar is damaged: {self._fault}")

    def excluded_until(self, instant: datetime, zone: object) -> datetime | None:
        return instant if self.excludes(instant, zone) else None


@lru_cache(maxsize=64)
def _calendar(content: str) -> Calendar:
    try:
        return parse_calendar(orjson.loads(content))
    except InvalidInput as fault:
        return DamagedCalendar(fault)


async def calendars(conn: Connection, wanted: Collection[tuple[str, str]]) -> dict[str, dict[str, Calendar]]:
    """Takes pairs of tenant and name, and gives calendars by tenant and then by name."""
    found: dict[str, dict[str, Calendar]] = {}
    if wanted:
        sql = """SELECT tenant_id, name, content::text
                   FROM json_to_recordset(%s) wanted(tenant_id text, name text) JOIN calendar USING (tenant_id, name)"""
        pairs = as_json([{"tenant_id": tenant_id, "name": name} for tenant_id, name in wanted])
        for tenant_id, name, content in await fetch_all(conn, sql, [pairs]):
            found.setdefault(tenant_id, {})[name] = _calendar(content)
    return found


async def calendars_of(conn: Connection, tenant_id: str, names: Collection[str]) -> dict[str, Calendar]:
    return (await calendars(conn, {(tenant_id, name) for name in names})).get(tenant_id, {})
