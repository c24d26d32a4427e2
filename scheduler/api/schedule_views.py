"""Schedules and versions as the API shows them. A damaged row is shown with a warning, so that it can be mended."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from scheduler.api.context import instant_or_null
from scheduler.decisions.scheduling.preview import next_run_at
from scheduler.decisions.spec import Version, warnings_of
from scheduler.ids import run_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.recurrence import Calendar
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import versions
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules
from scheduler.storage.parsed_calendars import calendars_of
from schemas.errors import InvalidInput
from schemas.times import format_instant, format_time
from schemas.vocabulary import MAX_PAYLOAD_BYTES

_Json = dict[str, Any]
_Loaded = tuple[Version, bytes | None]


async def schedule_views(conn: Connection, key_ring: KeyRing, tenant_id: str, rows: Sequence[_Json]) -> list[_Json]:
    loaded = await _load(conn, [row["current_version"] for row in rows])
    names = {name for version, _ in loaded.values() for name in version.spec.calendars}
    calendars = await calendars_of(conn, tenant_id, names)
    return _built(lambda row: _schedule(key_ring, row, loaded[row["current_version"]], calendars), rows)


def _built(view_of: Callable[[_Json], _Json], rows: Sequence[_Json]) -> list[_Json]:
    views = []
    for row in rows:
        checkpoint()
        views.append(view_of(row))
    return views


async def add_recent_runs(conn: Connection, tenant_id: str, views: Sequence[_Json], count: int) -> None:
    recent = {view["id"]: view.setdefault("recent", []) for view in views}
    for run in await schedules.recent_runs(conn, tenant_id, recent, count):
        recent[run["trigger_id"]].append(
            {
                "id": run_id(run["trigger_id"], run["scheduled_instant"], run["sequence"]),
                "scheduled_at": format_instant(run["scheduled_instant"]),
                "state": run["state"],
                "cause": run["cause"],
            }
        )


async def version_views(conn: Connection, key_ring: KeyRing, rows: Sequence[_Json]) -> list[_Json]:
    loaded = await _load(conn, [row["version_id"] for row in rows])
    return _built(
        lambda row: {
            **_definition(key_ring, loaded[row["version_id"]], []),
            "effective_at": format_time(loaded[row["version_id"]][0].effective_at),
            "created_at": format_time(row["created_at"]),
            "created_by": row["created_by"],
        },
        rows,
    )


async def _load(conn: Connection, version_ids: Sequence[str]) -> dict[str, _Loaded]:
    found = await versions.load_with_payloads(conn, version_ids, MAX_PAYLOAD_BYTES)
    return {version.version_id: (version, sealed) for version, sealed in found}


def _schedule(key_ring: KeyRing, row: _Json, loaded: _Loaded, calendars: Mapping[str, Calendar]) -> _Json:
    version = loaded[0]
    finished = bool(row["finished"])
    warnings = warnings_of(version, finished)
    if row["state"] == "live" and row["deferred_after"]:
        warnings.append("a due instant waits because the tenant is blocked; it follows missed_policy when that ends")
    upcoming = None
    if row["state"] == "live" and row["next_instant"]:
        upcoming = next_run_at(version, row["next_instant"], calendars)
    return {
        "id": row["trigger_id"],
        "name": row["name"],
        **_definition(key_ring, loaded, warnings),
        "state": row["state"],
        "pause": {"actor": row["pause_actor"], "reason": row["pause_reason"]} if row["state"] == "paused" else None,
        "next_run_at": instant_or_null(upcoming),
        "finished": finished,
        "warnings": warnings,
        "created_at": format_time(row["created_at"]),
        "updated_at": format_time(row["updated_at"]),
    }


def _definition(key_ring: KeyRing, loaded: _Loaded, warnings: list[str]) -> _Json:
    """Adds what is damaged to `warnings`."""
    version, sealed = loaded
    try:
        summary = version.spec.series.describe()
    except InvalidInput as fault:
        summary = "A rule that cannot be read"
        warnings.append(f"the stored rule cannot be read: {fault}")
    try:
        payload = orjson.Fragment(key_ring.decrypt(version.tenant_id, sealed)) if sealed else None
    except Undecryptable as fault:
        payload = None
        warnings.append(f"the payload cannot be read: {fault}")
    return {
        "version": version.number,
        **version.to_json(),
        "payload": payload,
        "action": version.spec.action,
        "summary": summary,
    }
