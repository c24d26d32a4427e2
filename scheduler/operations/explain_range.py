"""What happened in a day or a range: one entry for each instant, and one for a row of instants with the same reason."""

from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling import explain_text
from scheduler.decisions.scheduling.occurrences import next_occurrence
from scheduler.decisions.scheduling.timeline import NEVER, ONE_MICROSECOND, Timeline, span_of
from scheduler.ids import FIRST_MANUAL, RunKey
from scheduler.operations.explain import Explainer, Explanation, check_year, read_moment, schedule_then
from scheduler.operations.transactions import Resources
from scheduler.recurrence import load_zone, resolve_wall
from scheduler.recurrence.moments import is_date, parse_date
from scheduler.storage import fires, instant_records, triggers
from scheduler.storage.database import Connection
from scheduler.storage.timeline_parts import TimelineParts
from schemas.errors import InvalidInput
from schemas.times import format_instant

MAX_DAYS = 366
_ONE_SECOND = timedelta(seconds=1)


class Entry(NamedTuple):
    at: datetime
    through: datetime  # the last instant that it stands for
    explanation: Explanation


@dataclass
class ExplainedRange:
    zone: str
    first: datetime
    last: datetime
    entries: list[Entry] = field(default_factory=list)
    stopped_at: datetime | None = None  # how far the range is explained, if more of it follows
    summary: str | None = None  # why there are no entries


async def explain_range(
    conn: Connection,
    resources: Resources,
    tenant_id: str,
    name: str,
    period: tuple[str, str | None],
    after: datetime | None,
    limit: int,
) -> ExplainedRange:
    """Explain the instants of the period that follow `after`, for every schedule that had the name in it."""
    start = _wall_or_instant(period[0], "from", time.min)
    near = check_year(start, "from")
    explainer = await Explainer.open(conn, resources, await schedule_then(conn, tenant_id, name, near))
    found = _range_of(start, period[1], (await explainer.timeline.version_at(near)).spec.zone)
    opening, position = explainer, max(found.first - _ONE_SECOND, after or found.first - _ONE_SECOND)
    # One step more than the limit tells whether another page follows.
    for _ in range(limit + 1):
        by_id = opening.trigger.name != name
        trigger = opening.trigger if by_id else await triggers.named_after(conn, tenant_id, name, position)
        if trigger is None or position >= (end := min(found.last, trigger.deleted_at or NEVER)):
            break
        if trigger.trigger_id != explainer.trigger.trigger_id:
            explainer = await Explainer.open(conn, resources, trigger)
        if (instant := await _next_instant(explainer, position, end)) is None:
            position = end
        elif len(found.entries) == limit:
            found.stopped_at = position
        else:
            found.entries.append(await _entry(explainer, instant, end))
            position = found.entries[-1].through
    else:
        found.stopped_at = position if position < found.last else None
    if not (found.entries or found.stopped_at or after):
        found.summary = f"The schedule has no instant in this range. {(await opening.explain(found.first)).summary}"
    return found


def _wall_or_instant(text: str, name: str, time_of_day: time) -> datetime:
    return datetime.combine(parse_date(text, name), time_of_day) if is_date(text) else read_moment(text, name)


def _range_of(start: datetime, to: str | None, zone_name: str) -> ExplainedRange:
    """Return the range in instants. A wall time that happens twice includes both, and one that is skipped neither."""
    zone, end_of_day = load_zone(zone_name), time(23, 59, 59)
    if not start.tzinfo:
        meaning = resolve_wall(start, zone)
        start = meaning.gap_end or meaning.instants[0]
    end = _wall_or_instant(to, "to", end_of_day) if to else datetime.combine(start.astimezone(zone), end_of_day)
    check_year(end, "to")
    if not end.tzinfo:
        meaning = resolve_wall(end, zone)
        end = meaning.gap_end - _ONE_SECOND if meaning.gap_end else meaning.instants[-1]
    if end < start:
        raise InvalidInput("to", "is before from")
    if (end - start).days > MAX_DAYS:
        raise InvalidInput("to", f"is over {MAX_DAYS} days after from")
    return ExplainedRange(zone_name, start, end)


async def _next_instant(explainer: Explainer, after: datetime, through: datetime) -> datetime | None:
    """Return the next time that has a run or is an instant, even in a pause or if its run has moved away."""
    found = await instant_records.next_time(explainer.conn, explainer.trigger, after, through)
    async for part, _ in explainer.timeline.between(after, found or through):
        spans = Timeline(part.versions, (), part.deleted_at, part.placements).spans
        unmoved = [span_of(span.version, span.after, span.through) for span in spans if span.placement]
        for each in (spans, unmoved):
            readable = [span for span in each if span.version.spec.is_readable]
            if (occurrence := next_occurrence(readable, after)) and occurrence.instant <= (found or through):
                found = occurrence.instant
    return found


async def _entry(explainer: Explainer, instant: datetime, end: datetime) -> Entry:
    explanation, trigger = await explainer.explain(instant), explainer.trigger
    manual = await fires.get(explainer.conn, RunKey(trigger.tenant_id, trigger.trigger_id, instant, FIRST_MANUAL))
    if manual and manual.key != explanation.run:
        also = f"A manual run for this time {explain_text.of_run(manual)}."
        explanation = explanation._replace(summary=f"{explanation.summary} {also}")
    through = await _last_alike(
        explainer, instant, min(end, await _reason_holds_until(explainer, instant, explanation))
    )
    if through > instant:
        alike = f"The same holds for the instants through {format_instant(through)}."
        explanation = explanation._replace(summary=f"{explanation.summary} {alike}")
    return Entry(instant, through, explanation)


async def _reason_holds_until(explainer: Explainer, instant: datetime, explanation: Explanation) -> datetime:
    """Return the end of the missed stretch, the pause or the like that explains the instant."""
    if explanation.moved_to:
        return instant
    if explanation.run:
        run = await fires.get(explainer.conn, explanation.run) if explanation.verdict == "skipped" else None
        return (run and run.missed_through) or instant
    if explanation.verdict == "expired":
        return explainer.history_from - ONE_MICROSECOND
    if explanation.verdict == "paused":
        pause = next(each for each in explainer.timeline.pauses if each.covers(instant))
        until = pause.drops_through if pause.drops(instant) else pause.lasts_through
        return until if instant > explainer.now else min(until, explainer.now)
    if explanation.verdict == "not_due" and (await explainer.timeline.version_at(instant)).spec.max_runs:
        async for part, _ in explainer.timeline.between(instant - ONE_MICROSECOND, instant):
            return min(span.through for span in part.backfill_spans() if span.through >= instant)
    return instant


async def _last_alike(explainer: Explainer, instant: datetime, until: datetime) -> datetime:
    """Return the schedule's last instant up to `until` that comes before any further run, such as a backfilled one."""
    if until <= instant:
        return instant
    run_at = await instant_records.next_time(explainer.conn, explainer.trigger, instant, until)
    unpaused = TimelineParts(explainer.conn, explainer.trigger)
    last = await unpaused.last_before(run_at or until + ONE_MICROSECOND)
    return max(instant, last.instant) if last else instant
