"""Drafting all the definitions of one request, against what is stored. Nothing is written here."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from psycopg.errors import InFailedSqlTransaction

from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.decisions.spec import Version
from scheduler.operations.calendar_warnings import CalendarWarnings
from scheduler.operations.drafts import (
    CHECK_WITHIN_S,
    Draft,
    Referents,
    Sealed,
    check_sealed,
    mark_past,
    new_draft,
    only_instant,
)
from scheduler.operations.specs import CheckedSpecs
from scheduler.operations.transactions import TenantTransaction
from scheduler.recurrence.effort import checkpoint
from scheduler.storage import one_offs, parsed_calendars, placements, triggers, versions
from scheduler.storage.one_offs import OneOff
from scheduler.storage.targets import targets_by_name
from scheduler.storage.timeline_parts import TimelineParts
from scheduler.storage.triggers import Trigger
from schemas.api.definition import Definition
from schemas.errors import InvalidInput
from schemas.schedule_fields import moves
from schemas.times import format_instant

ITEMS_PER_PART = 1000
_YIELD_EVERY_S = 0.02
_Item = tuple[int, str, Definition]  # its index in the request, its name and its definition


class ItemFault(NamedTuple):
    item: int  # its index in the request
    field: str
    cause: str


class Drafter:
    """Makes the drafts of one request, and collects in `faults` what is wrong with the other items.

    With `accepts_past`, a schedule whose time is over is marked as past. Otherwise a new one is a fault.
    """

    def __init__(self, tx: TenantTransaction, now: datetime, *, accepts_past: bool = False) -> None:
        self._accepts_past = accepts_past
        self.faults: list[ItemFault] = []
        self._tx = tx
        self._now = now
        self._seen: set[str] = set()
        self._specs = CheckedSpecs(now)
        self._began = self._yielded = time.monotonic()

    async def parts(self, items: Iterator[_Item]) -> AsyncIterator[list[Draft]]:
        """Yield the drafts of the valid items in parts, to bound memory."""
        part = list(islice(items, ITEMS_PER_PART))
        stored = await self._read_stored(part)
        while following := list(islice(items, ITEMS_PER_PART)):
            reading = asyncio.create_task(self._read_stored(following))  # Postgres reads while this part is drafted.
            try:
                drafts = await self._draft_part(part, *stored)
            finally:
                with suppress(InFailedSqlTransaction):  # Then drafting has raised the cause.
                    part, stored = following, await reading
            yield drafts
        if part:
            yield await self._draft_part(part, *stored)

    async def _read_stored(self, part: Sequence[_Item]) -> tuple[dict[str, Trigger], dict[str, Version]]:
        """Return the existing schedules by name, and their current versions by id."""
        conn = self._tx.conn
        existing = await triggers.by_names(conn, self._tx.tenant_id, {name for _, name, _ in part})
        return existing, await versions.load(conn, [trigger.current_version for trigger in existing.values()])

    async def _draft_part(
        self, part: Sequence[_Item], existing: Mapping[str, Trigger], current: Mapping[str, Version]
    ) -> list[Draft]:
        tx, now = self._tx, self._now
        conn, tenant_id = tx.conn, tx.tenant_id
        items = [item for _, _, item in part]
        targets = await targets_by_name(conn, tenant_id, {item.target for item in items if item.target})
        named = {(tenant_id, name) for item in items for name in item.calendars}
        entries = await parsed_calendars.listed(conn, named)
        calendars = {entry.name for entry in entries}
        named = {(tenant_id, name) for item in items if moves(item) for name in item.calendars}
        to_follow = await placements.calendars_to_follow(conn, entries, named)
        referents = Referents(targets, calendars, to_follow[tenant_id])

        drafts, indexes = [], {}
        for index, name, definition in part:
            checkpoint()
            trigger = existing.get(name)
            try:
                if name in self._seen:
                    raise InvalidInput("name", f"{name} is listed twice")
                self._seen.add(name)
                previous = current.get(trigger.current_version) if trigger else None
                drafts.append(
                    new_draft(tenant_id, name, definition, trigger, previous, referents, now, specs=self._specs)
                )
                indexes[name] = index
            except InvalidInput as error:
                self.faults += [ItemFault(index, *fault) for fault in error.faults]
            if time.monotonic() - self._yielded > _YIELD_EVERY_S:
                await self._yield_to_other_requests()
        for name, fault in (await _check_past(tx, drafts, now)).items():
            if not self._accepts_past:
                self.faults.append(ItemFault(indexes[name], *fault))
        ending = await CalendarWarnings.load(conn, tenant_id, calendars, now)
        for draft in drafts:
            if not draft.past:
                draft.warnings += ending.of(draft.version.spec)
        # Only parts of equal length can be the same, so no more is read than the request has.
        edits = [(draft, draft.previous) for draft in drafts if draft.previous]
        payloads = await versions.load_payloads(
            conn, [old.version_id for new, old in edits if old.payload_bytes == new.version.payload_bytes]
        )
        deliveries = await versions.load_deliveries(
            conn, [old for new, old in edits if old.delivery_bytes == new.version.delivery_bytes]
        )
        for draft in drafts:
            checkpoint()
            old_id = draft.previous.version_id if draft.previous else ""
            try:
                check_sealed(
                    tx.resources.key_ring, draft, Sealed(payloads.get(old_id), deliveries.get(old_id)), targets
                )
            except InvalidInput as error:
                self.faults += [ItemFault(indexes[draft.version.name], *fault) for fault in error.faults]
        return drafts

    async def _yield_to_other_requests(self) -> None:
        if time.monotonic() - self._began > CHECK_WITHIN_S:
            raise InvalidInput("schedules", f"take over {CHECK_WITHIN_S} s to check; apply them in smaller parts")
        await self._tx.now()  # The query also keeps Postgres from ending the transaction as idle.
        self._yielded = time.monotonic()


async def _check_past(tx: TenantTransaction, drafts: Sequence[Draft], now: datetime) -> dict[str, tuple[str, str]]:
    """Set `past` or `passed_at` on drafts whose time has come. Return, by name, the fault that PUT would report."""
    faults, new_instants = {}, {}
    for draft in drafts:
        try:
            if instant := mark_past(draft, now):
                new_instants[draft.version.name] = instant
        except InvalidInput as error:
            faults[draft.version.name] = error.faults[0]
    wanted = [OneOff(tx.tenant_id, name, instant) for name, instant in new_instants.items()]
    already_run = {each.name for each in await one_offs.already_run(tx.conn, wanted)}
    for draft in (draft for draft in drafts if draft.version.name in new_instants):
        name, late_after_s = draft.version.name, draft.version.spec.late_after_s
        instant, past = new_instants[name], f"{format_instant(new_instants[name])} is in the past"
        if instant != (original := only_instant(draft.version)) and original:
            past = f"{format_instant(original)} moves to another day, and {past}"
        at = f"recurrence.{draft.version.spec.recurrence.kind}"
        if name in already_run:
            draft.warnings.append(f"{past}, and has run under this name already, so it does not run again")
        elif now - instant > timedelta(seconds=late_after_s):
            faults[name] = at, f"{past}, by more than late_after_s ({late_after_s} s)"
        elif draft.trigger and await _was_due_or_paused_since(tx, draft.trigger, instant, now):
            faults[name] = at, f"{past}, and the schedule has been due or paused since then"
        else:
            draft.past, draft.passed_at = False, instant
    return faults


async def _was_due_or_paused_since(tx: TenantTransaction, trigger: Trigger, instant: datetime, now: datetime) -> bool:
    """Return whether the schedule was due or paused since `instant`. If so, a version cannot be backdated to it."""
    pauses = (await triggers.pauses_since(tx.conn, {trigger.trigger_id: instant})).get(trigger.trigger_id, [])
    due = await TimelineParts(tx.conn, trigger, pauses).next_after(instant - ONE_MICROSECOND, 0)
    return bool(due and due.instant <= now) or any(pause.drops(instant) for pause in pauses)
