"""What happened at a given time, and why."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling import explain_text, move_text
from scheduler.decisions.scheduling.blocks import Block
from scheduler.decisions.scheduling.due_row import DueRow
from scheduler.decisions.scheduling.explain_text import Verdict
from scheduler.decisions.scheduling.occurrences import Occurrence, is_occurrence, occurrence_at, occurrences
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Pause, span_of
from scheduler.decisions.spec import ScheduleSpec
from scheduler.ids import BACKFILLED, FIRST_MANUAL, SCHEDULED, RunKey
from scheduler.operations.explain_delivery import delivery_notes
from scheduler.operations.explain_moves import with_moves
from scheduler.operations.transactions import Resources, existing_tenant
from scheduler.recurrence import load_zone, parse_moment, resolve_wall
from scheduler.recurrence.moments import is_date
from scheduler.storage import actor_names, blocks, due_index, fires, instant_records, timer_holds, triggers, versions
from scheduler.storage.database import Connection
from scheduler.storage.parsed_calendars import calendars_at
from scheduler.storage.timeline_parts import TimelineParts
from scheduler.storage.triggers import Trigger
from schemas.api.base import EARLIEST, LATEST
from schemas.errors import InvalidInput, NotFound
from schemas.times import format_instant

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TYPED_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:T|\s+)(\d\d?)(:[\d:.,]+)\s*(Z|UTC|[+-][\d:]+)?", re.IGNORECASE)


class Explanation(NamedTuple):
    verdict: str
    summary: str
    run: RunKey | None
    before: datetime | None
    after: datetime | None
    moved_to: datetime | None
    in_pause: bool
    zone: str


def read_moment(text: str, field: str) -> datetime:
    """Parse a time as people type it, such as `2027-03-28 2:30 +01:00`. Without an offset, the result is naive."""
    if typed := _TYPED_TIME.fullmatch(text.strip()):
        date, hour, rest, offset = typed.groups("")
        text = f"{date}T{hour:0>2}{rest}{offset.upper().replace('UTC', 'Z')}"
    return parse_moment(text, field).replace(microsecond=0)


def check_year(moment: datetime, field: str) -> datetime:
    """Return the moment as an instant, taking a wall time as UTC, or raise if it is out of range."""
    near = moment if moment.tzinfo else moment.replace(tzinfo=EARLIEST.tzinfo)
    if not EARLIEST + timedelta(days=7) <= near < LATEST:
        raise InvalidInput(field, "must be between the years 1970 and 8999")
    return near


async def explain(conn: Connection, resources: Resources, tenant_id: str, name: str, at: str) -> Explanation:
    if is_date(at):
        raise InvalidInput("at", "is not a date and time; for a whole day, ask for the schedule's `explanations`")
    moment = read_moment(at, "at")
    near = check_year(moment, "at")
    explainer = await Explainer.open(conn, resources, await schedule_then(conn, tenant_id, name, near))
    instant, opening = (moment, None) if moment.tzinfo else await explainer.instant_of_wall(moment, near)
    return await explainer.explain(instant, opening)


async def schedule_then(conn: Connection, tenant_id: str, name: str, moment: datetime) -> Trigger:
    """Return the schedule that had the name at that time, or else the one that had it last, or else that id."""
    current = (await triggers.by_names(conn, tenant_id, [name])).get(name)
    if current and current.created_at <= moment:
        return current
    former = await triggers.last_deleted(conn, tenant_id, name, moment)
    if former and (current is None or moment <= (former.deleted_at or moment)):
        return former
    if found := current or await triggers.last_deleted(conn, tenant_id, name, NEVER):
        return found
    by_id = (await triggers.by_ids(conn, [name])).get(name) if _ID.fullmatch(name) else None
    if by_id and by_id.tenant_id == tenant_id:
        return by_id
    raise NotFound(f"there is no schedule {name}")


@dataclass
class Explainer:
    """Looks up what is needed to explain the instants of one schedule."""

    conn: Connection
    trigger: Trigger
    timeline: TimelineParts
    due_row: DueRow | None
    now: datetime
    history_from: datetime

    @classmethod
    async def open(cls, conn: Connection, resources: Resources, trigger: Trigger) -> "Explainer":
        now = await resources.clock.now(conn)
        due_row = (await due_index.read(conn, [trigger.trigger_id])).get(trigger.trigger_id)
        timeline = TimelineParts(conn, trigger, await _named_pauses(conn, trigger.trigger_id))
        return cls(conn, trigger, timeline, due_row, now, now - resources.history)

    async def explain(self, instant: datetime, opening: str | None = None) -> Explanation:
        """Explain one instant. `opening` gives the summary's first words, if a clock change bears on it."""
        timeline = self.timeline
        verdict, moved_to = await with_moves(timeline, instant, self.now, self.verdict)
        version = verdict.run.version if verdict.run else await timeline.version_at(moved_to or instant)
        series, zone = version.spec.series, load_zone(version.spec.zone)
        if opening is None:
            opening = f"{explain_text.local(instant, zone)} is {format_instant(instant)}"
            named = await self.is_instant(instant)
            if (named or not series.makes_up_for_gap(instant)) and (note := series.clock_note(instant)):
                opening += f" ({note})"
        stamp = explain_text.stamp(verdict.run) if verdict.run else f"(version {version.number})"
        before = await timeline.last_before(instant)
        counted = self.due_row.runs_counted if self.due_row and instant >= self.now else 0
        after = await timeline.next_after(instant, counted)
        return Explanation(
            verdict.name,
            f"{opening}; it {verdict.clause} {stamp}.",
            verdict.run.key if verdict.run else None,
            before.instant if before else None,
            after.instant if after else None,
            moved_to,
            self._pause_at(instant) is not None,
            zone.key,
        )

    def _pause_at(self, instant: datetime) -> Pause | None:
        if instant > (self.trigger.deleted_at or NEVER):
            return None
        return next((pause for pause in self.timeline.pauses if pause.covers(instant)), None)

    async def _spec_at(self, instant: datetime) -> ScheduleSpec:
        return (await self.timeline.version_at(instant)).spec

    async def is_instant(self, instant: datetime) -> bool:
        """Whether the recurrence then in force names it, even outside its bounds, or a run was moved to it."""
        return is_occurrence([await self.timeline.span_at(instant)], instant)

    async def instant_of_wall(self, wall: datetime, near: datetime) -> tuple[datetime, str | None]:
        """Return the instant of a wall time, and the summary's first words if a clock change bears on it."""
        zone = load_zone((await self._spec_at(near)).zone)
        spec = await self._spec_at(resolve_wall(wall, zone).instants[0])
        zone = load_zone(spec.zone)
        meaning = resolve_wall(wall, zone)
        first, where = meaning.instants[0], f"on {explain_text.day(wall)} in {zone.key}"
        if meaning.gap_end:
            named = [each for each in (first, meaning.gap_end) if await self.is_instant(each)]
            made_up = filter(spec.series.makes_up_for_gap, named)
            # With nothing made up, the last moment of the gap represents it: no instant falls there.
            return next(made_up, meaning.gap_end - ONE_MICROSECOND), f"{explain_text.clock(wall)} did not exist {where}"
        if meaning.kind == "unique":
            return first, None
        second = meaning.instants[1]
        chosen = second if await self.is_instant(second) and not await self.is_instant(first) else first
        other = first if chosen is second else second
        due_too = "is due too" if await self.is_instant(other) else "is not due"
        passes = f"this is the pass at {format_instant(chosen)}, and the one at {format_instant(other)} {due_too}"
        return chosen, f"{explain_text.clock(wall)} happened twice {where}: {passes}"

    async def verdict(self, instant: datetime) -> Verdict:
        if run := await self._run_at(instant):
            return Verdict(run.state, explain_text.of_run(run) + await self._details(run), run)
        if instant < self.history_from:
            began = (await self.timeline.version_at(LONG_AGO)).effective_at
            aside = ", and also before the schedule was created" if instant <= began else ""
            return Verdict(
                "expired", f"is older than the history that is kept, from {format_instant(self.history_from)}{aside}"
            )
        if why := await self._why_not_due(instant):
            if manual := await self._get(instant, FIRST_MANUAL):
                return Verdict(manual.state, f"was not due, but {explain_text.of_run(manual)}", manual)
            was, pause = "is" if instant > self.now else "was", self._pause_at(instant)
            paused = f"{was} in a pause, as {explain_text.of_pause(pause)}; besides, it " if pause else ""
            return Verdict("not_due", f"{paused}{was} not due, because {why}")
        tenant = await existing_tenant(self.conn, self.trigger.tenant_id)
        occurrence = await self._occurrence_at(instant)
        pauses, blocked = self.timeline.pauses, await blocks.of_tenant(self.conn, tenant, instant - ONE_MICROSECOND)
        verdict = explain_text.verdict_without_run(occurrence, pauses, self.due_row, tenant, blocked, self.now)
        if verdict.name == "overdue" and (hold := await timer_holds.hold_on(self.conn, self.trigger.trigger_id)):
            return Verdict(
                "deferred",
                "waits, because a command that cancels or moves it may still be unread: partition "
                f"{hold.partition} had {hold.lag:,} unread records when its reader was last heard of, at "
                f"{format_instant(hold.heard_at)}",
            )
        return verdict

    async def _get(self, instant: datetime, sequence: int) -> Run | None:
        return await fires.get(self.conn, RunKey(self.trigger.tenant_id, self.trigger.trigger_id, instant, sequence))

    async def _run_at(self, instant: datetime) -> Run | None:
        if run := await self._get(instant, BACKFILLED) or await self._get(instant, SCHEDULED):
            return run
        if not await self.is_instant(instant):
            return None
        earlier = await instant_records.last_through(self.conn, self.trigger, instant)
        if earlier and earlier.missed_through and instant <= earlier.missed_through:
            return await self._get(earlier.instant, SCHEDULED)
        # Other zone rules may have put this wall time at another instant.
        spec = await self._spec_at(instant)
        wall = instant + timedelta(seconds=spec.offset_s(instant))
        for record in filter(None, [earlier, await instant_records.first_after(self.conn, self.trigger, instant)]):
            moved = record.utc_offset_s != (await self._spec_at(record.instant)).offset_s(record.instant)
            if moved and record.instant + timedelta(seconds=record.utc_offset_s) == wall:
                return await self._get(record.instant, SCHEDULED)
        return None

    async def _why_not_due(self, instant: datetime) -> str | None:
        spec = await self._spec_at(instant)
        if instant <= (await versions.first_effect_after(self.conn, self.trigger.trigger_id, 0) or NEVER):
            return f"the schedule was only created at {format_instant(self.trigger.created_at)}"
        if self.trigger.deleted_at and instant > self.trigger.deleted_at:
            return f"the schedule was deleted at {format_instant(self.trigger.deleted_at)}"
        span = await self.timeline.span_at(instant)
        if not (span.placement and is_occurrence([span], instant)):  # A moved run may be outside the bounds.
            if not is_occurrence([span._replace(placement=None)], instant):
                return f"the recurrence does not name it: {move_text.describe(spec)}{await self._removal(instant)}"
            if spec.starts_at and instant < spec.starts_at:
                return f"it is before starts_at, {format_instant(spec.starts_at)}"
            if spec.ends_at and instant > spec.ends_at:
                return f"it is after ends_at, {format_instant(spec.ends_at)}"
            if span.placement:
                return "it moves to a time at which the schedule did not have it"
        if spec.max_runs and await self._counted_before(instant, spec.max_runs) >= spec.max_runs:
            return f"max_runs ({spec.max_runs}) is reached before it"
        return None

    async def _removal(self, instant: datetime) -> str:
        """Return a clause that names the last edit, if the version before it had this instant."""
        version = await self.timeline.version_at(instant)
        number = version.number - 1
        for previous in await versions.load_numbered(self.conn, self.trigger.trigger_id, number, number):
            if previous.spec.is_readable and is_occurrence([span_of(previous, LONG_AGO)], instant):
                return f"; the edit to version {version.number} at {format_instant(version.effective_at)} removed it"
        return ""

    async def _counted_before(self, instant: datetime, limit: int) -> int:
        if self.due_row:
            counted = self.due_row.runs_counted
        else:  # deleted: only its runs tell, unless they have left history
            counted = limit if self.trigger.created_at < self.history_from else 0
        if instant <= self.now:
            return await instant_records.runs_counted_at(self.conn, self.trigger, instant, counted)
        if self.due_row is None or (await self._spec_at(NEVER)).calendars:
            return counted
        most = counted + min(limit, 1000)
        async for part, after in self.timeline.between(self.due_row.decided_through, instant - ONE_MICROSECOND):
            counted += len(list(islice(occurrences(part.spans, after, instant - ONE_MICROSECOND), most - counted)))
        return counted

    async def _occurrence_at(self, instant: datetime) -> Occurrence:
        span = await self.timeline.span_at(instant)
        calendars = await calendars_at(self.conn, self.trigger.tenant_id, span.version.spec.calendars, instant)
        return occurrence_at(span, instant, calendars)

    async def _block_that_delayed(self, run: Run) -> Block | None:
        """Return a block that held a run back before it was missed, or passed its deadline undelivered."""
        if run.cause == "missed":
            lost_at = run.instant + timedelta(seconds=run.version.spec.late_after_s)
        elif run.cause == "deadline_exceeded" and not run.delivered_at:
            lost_at = run.expires_at or NEVER
        else:
            return None
        tenant = await existing_tenant(self.conn, self.trigger.tenant_id)
        found = await blocks.of_tenant(self.conn, tenant, run.instant)
        return found.that_held(run.instant, min(lost_at, run.finished_at or NEVER))

    async def _details(self, run: Run) -> str:
        notes = []
        if run.cause == "calendar" and (calendar := (await self._occurrence_at(run.instant)).excluded_by):
            notes.append(f"the calendar is {calendar}")
        if run.cause == "paused" and run.finished_at:
            earlier = [pause for pause in self.timeline.pauses if pause.paused_at <= run.finished_at]
            notes += [explain_text.of_pause(pause) for pause in earlier[-1:]]
        if block := await self._block_that_delayed(run):
            notes.append(explain_text.of_block(block))
        notes += await delivery_notes(self.conn, run, self.now)
        return "".join(f"; {note}" for note in notes)


async def _named_pauses(conn: Connection, trigger_id: str) -> list[Pause]:
    """Return a schedule's pauses. An actor that has a name gets it in front, for the sentences to show."""
    pauses = (await triggers.pauses_since(conn, {trigger_id: LONG_AGO})).get(trigger_id, [])
    names = await actor_names.of(conn, [pause.actor for pause in pauses])
    labels = {actor: f"{name} ({actor})" for actor, name in names.items()}
    return [pause._replace(actor=labels.get(pause.actor, pause.actor)) for pause in pauses]
