"""What `explain` adds about calendars: where an instant's run has moved, where a run came from, and which holiday."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling import move_text
from scheduler.decisions.scheduling.explain_text import Verdict
from scheduler.decisions.scheduling.occurrences import is_occurrence, occurrence_at
from scheduler.recurrence import load_zone
from scheduler.recurrence.epoch_seconds import instant_of, utc_datetime
from scheduler.recurrence.moves import MovedSeries, Origin
from scheduler.storage import placements
from scheduler.storage.parsed_calendars import calendars_at
from scheduler.storage.timeline_parts import TimelineParts
from schemas.schedule_fields import MAX_MOVE_DAYS

_REACH = timedelta(days=MAX_MOVE_DAYS + 2)


class Landing(NamedTuple):
    """Where an original's run is, and the series that put it there."""

    instant: datetime
    series: MovedSeries


async def with_moves(
    timeline: TimelineParts, instant: datetime, now: datetime, verdict_at: Callable[[datetime], Awaitable[Verdict]]
) -> tuple[Verdict, datetime | None]:
    """Return the verdict on an instant, and where its own run has moved.

    If that run has moved and no other has come in its place, the verdict is the one on the moved run.
    """
    verdict = await verdict_at(instant)
    span = await timeline.span_at(instant)
    if not span.version.spec.is_readable:
        return verdict, None
    is_due = verdict.name != "not_due" and is_occurrence([span], instant)
    notes = await _about_calendars(timeline, instant) if is_due and verdict.name != "expired" else []
    landing = await _landing_of(timeline, instant)
    if landing:
        origins = [each for each in landing.series.origins(instant_of(landing.instant)) if not each.excluded_by]
        (origin,) = (each for each in origins if each.original == instant_of(instant))
        moved = _moved_to(landing, origin, now)
        if is_due:
            notes.append(f"the recurrence's own instant at this time {moved}")
        else:
            verdict = await verdict_at(landing.instant)
            verdict = verdict._replace(clause=f"{moved}; there it {verdict.clause}")
        notes += move_text.together(origins)
    return verdict._replace(clause="; ".join([verdict.clause, *notes])), landing.instant if landing else None


def _moved_to(landing: Landing, origin: Origin, now: datetime) -> str:
    target, why = move_text.when(landing.instant, landing.series.zone), move_text.why_moved(landing.series, origin)
    return f"{'is' if landing.instant > now else 'was'} moved to {target}, because {why}"


async def _about_calendars(timeline: TimelineParts, instant: datetime) -> list[str]:
    """Return clauses about the runs that were moved to one of the schedule's instants, or the holiday that skips it."""
    span = await timeline.span_at(instant)
    spec, series = span.version.spec, span.placement.series if span.placement else None
    if series and spec.moves:
        calendars = series.days.calendars
    else:
        calendars = await calendars_at(timeline.conn, timeline.trigger.tenant_id, spec.calendars, instant)
    name = occurrence_at(span, instant, calendars).excluded_by
    if name is None:
        return move_text.arrivals(series, instant_of(instant)) if series else []
    if series and series.finds_no_day(series.shift_from(instant_of(instant))):
        return [move_text.no_day(name)]
    named = move_text.holiday(instant.astimezone(load_zone(spec.zone)), name, calendars[name])
    return [named] if named else []


async def _landing_of(timeline: TimelineParts, instant: datetime) -> Landing | None:
    """Return where the run of an original is, if that is at another time. Each placement near it is asked."""
    if instant.microsecond or not await placements.exist(timeline.conn, timeline.trigger.trigger_id):
        return None
    original, found = instant_of(instant), None
    async for part, after in timeline.between(instant - _REACH, instant + _REACH):
        for span in part.backfill_spans():
            if span.placement is None or not span.version.spec.is_readable or span.after > instant + _REACH:
                continue
            series = span.placement.series
            if series.original_from(original) != original or (seconds := series.shift_from(original).seconds) is None:
                continue
            if max(span.after, after) < (target := utc_datetime(original + seconds)) <= span.through:
                found = Landing(target, series) if seconds else None
    return found
