"""Builds the API's views of schedules and versions.

They are not validated, because a damaged row must be shown, with a warning, so that its owner can repair it.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import orjson

from scheduler.decisions.scheduling.move_text import describe
from scheduler.decisions.scheduling.placement import Placement
from scheduler.decisions.scheduling.preview import next_run_at
from scheduler.decisions.spec import Version, warnings_of
from scheduler.ids import run_id
from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.calendar_warnings import CalendarWarnings
from scheduler.operations.transactions import Resources
from scheduler.recurrence import Calendar
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import actor_names, placements, versions
from scheduler.storage.database import Connection
from scheduler.storage.listings import schedules
from scheduler.storage.listings.schedules import ScheduleRow, VersionRow
from scheduler.storage.parsed_calendars import calendars_of
from schemas.api.schedules import PauseView, RecentRun, ScheduleView, VersionView
from schemas.errors import InvalidInput
from schemas.times import format_instant, format_time
from schemas.vocabulary import MAX_PAYLOAD_BYTES

_Loaded = tuple[Version, dict[str, bytes | None]]  # with its encrypted fields, by name


async def schedule_views(
    conn: Connection,
    resources: Resources,
    tenant_id: str,
    rows: Sequence[ScheduleRow],
    model: type[ScheduleView] = ScheduleView,
    **more: Any,
) -> list[ScheduleView]:
    """Return a view of each row. `more` has the fields that `model` adds to `ScheduleView`."""
    if any(row.paused_until for row in rows):
        now = await resources.clock.now(conn)
        rows = [row._replace(state="live") if row.paused_until and row.paused_until <= now else row for row in rows]
    loaded = await _load(conn, [row.current_version for row in rows])
    names = {name for version, _ in loaded.values() for name in version.spec.calendars}
    calendars = await calendars_of(conn, tenant_id, names)
    placed = await placements.load_last(conn, [version for version, _ in loaded.values()])
    views = [
        _schedule(model, resources.key_ring, row, loaded[row.current_version], calendars, placed, more) for row in rows
    ]
    pauses = [view.pause for view in views if view.pause]
    people = await actor_names.of(conn, [pause.actor for pause in pauses])
    for pause in pauses:
        if pause.actor in people:
            pause.actor_name = people[pause.actor]
    if not names:
        return views
    ending = await CalendarWarnings.load(conn, tenant_id, names, await resources.clock.now(conn))
    for row, view in zip(rows, views, strict=True):
        if not row.finished:
            view.warnings += ending.of(loaded[row.current_version][0].spec)
    return views


async def add_recent_runs(conn: Connection, tenant_id: str, views: Sequence[ScheduleView], count: int) -> None:
    recent: dict[str, list[RecentRun]] = {view.id: [] for view in views}
    for run in await schedules.recent_runs(conn, tenant_id, recent, count):
        recent[run.trigger_id].append(
            RecentRun(
                id=run_id(run.trigger_id, run.scheduled_instant, run.sequence),
                scheduled_at=format_instant(run.scheduled_instant),
                state=run.state,
                cause=run.cause,
            )
        )
    for view in views:
        view.recent = recent[view.id]


async def version_views(conn: Connection, key_ring: KeyRing, rows: Sequence[VersionRow]) -> list[VersionView]:
    loaded = await _load(conn, [row.version_id for row in rows])
    names = await actor_names.of(conn, [row.created_by for row in rows])
    return [
        VersionView.model_construct(
            **_definition(key_ring, loaded[row.version_id], []),
            effective_at=format_time(loaded[row.version_id][0].effective_at),
            created_at=format_time(row.created_at),
            created_by=row.created_by,
            created_by_name=names.get(row.created_by),
        )
        for row in rows
    ]


async def _load(conn: Connection, version_ids: Sequence[str]) -> dict[str, _Loaded]:
    found = await versions.load_with_payloads(conn, version_ids, MAX_PAYLOAD_BYTES)
    deliveries = await versions.load_deliveries(conn, [version for version, _ in found])
    return {
        version.version_id: (version, {"payload": payload, "delivery": deliveries.get(version.version_id)})
        for version, payload in found
    }


def _schedule(
    model: type[ScheduleView],
    key_ring: KeyRing,
    row: ScheduleRow,
    loaded: _Loaded,
    calendars: Mapping[str, Calendar],
    placed: Mapping[str, Placement],
    more: Mapping[str, Any],
) -> ScheduleView:
    version = loaded[0]
    finished = bool(row.finished)
    warnings = warnings_of(version, finished)
    if row.state == "live" and row.deferred_after:
        warnings.append(
            "a due instant waits because the tenant is blocked; the instants of a block follow missed_policy"
        )
    upcoming = None
    waits_for_deadline = row.deferred_after and version.spec.deadline_s  # `next_instant` is then that deadline
    if row.next_instant and not waits_for_deadline and (row.state == "live" or row.paused_until):
        placement, deferred = placed.get(version.version_id), row.deferred_after is not None
        upcoming = next_run_at(version, row.next_instant, calendars, placement, row.paused_until, deferred=deferred)
    pause = None
    if row.state == "paused":
        pause = PauseView(actor=row.pause_actor or "", reason=row.pause_reason)
        if row.paused_until:
            pause.until = format_time(row.paused_until)
    fields = {
        "id": row.trigger_id,
        "name": row.name,
        **_definition(key_ring, loaded, warnings),
        "state": row.state,
        "pause": pause,
        "next_run_at": format_instant(upcoming) if upcoming else None,
        "finished": finished,
        "warnings": warnings,
        "created_at": format_time(row.created_at),
        "updated_at": format_time(row.updated_at),
        **more,
    }
    return _blank(model).model_copy(update=fields)


@cache
def _blank(model: type[ScheduleView]) -> ScheduleView:
    """Return a view in which no field is set. A copy of it costs a fraction of `model_construct`."""
    fields: dict[str, Any] = dict.fromkeys(model.model_fields)
    return model.model_construct(set(), **fields)


def _definition(key_ring: KeyRing, loaded: _Loaded, warnings: list[str]) -> dict[str, Any]:
    """Return the fields that both views have. Add a warning for a rule, payload or delivery that cannot be read."""
    checkpoint()
    version, encrypted = loaded
    try:
        summary = describe(version.spec)
    except InvalidInput as fault:
        summary = "A rule that cannot be read"
        warnings.append(f"the stored rule cannot be read: {fault}")
    decrypted: dict[str, orjson.Fragment | None] = dict.fromkeys(encrypted)
    for name, value in encrypted.items():
        try:
            decrypted[name] = orjson.Fragment(key_ring.decrypt(version.tenant_id, value)) if value else None
        except Undecryptable as fault:
            warnings.append(f"the {name} cannot be read: {fault}")
    return {
        "version": version.number,
        **version.to_json(),
        **decrypted,
        "action": version.spec.action,
        "summary": summary,
    }
