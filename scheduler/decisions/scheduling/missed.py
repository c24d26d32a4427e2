"""Which instants are missed, and which of those never run.

The cost grows with the excluded periods and the blocks among them, not with their number.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.blocks import Blocks
from scheduler.decisions.scheduling.occurrences import (
    Calendars,
    Occurrence,
    last_instant_before,
    next_occurrence,
    occurrences,
)
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Span, Timeline
from schemas.vocabulary import MissedPolicy, SkipCause

_ONE_SECOND = timedelta(seconds=1)
_BRIEF_WAIT = timedelta(seconds=5)


class Missed(NamedTuple):
    """Why an instant is missed, and up to when the later ones are missed for the same cause."""

    cause: SkipCause
    through: datetime


def why_missed(
    occurrence: Occurrence, blocks: Blocks, deferred_through: datetime | None, now: datetime
) -> Missed | None:
    """Return why a due instant is missed, or None if it is not.

    An instant in a block is missed, however recent. One outside is missed once it is late. The time for which later
    blocks held it does not make it late, up to the horizon, just as if it had become an open run before them.
    """
    instant, spec = occurrence.instant, occurrence.version.spec
    saved_at = occurrence.version.saved_late_at  # A one-off may be saved after its time, and so after its block.
    if (period := blocks.covering(instant)) and not (saved_at and period.through <= saved_at):
        return Missed(period.cause, min(period.through, now))
    if deferred_through and instant <= deferred_through:
        through = deferred_through
    else:
        late_before = blocks.earlier_by(now, timedelta(seconds=spec.late_after_s), begun_from=instant)
        too_old_before = now - timedelta(seconds=max(spec.late_after_s, spec.catchup_horizon_s))
        through = max(late_before, too_old_before) - ONE_MICROSECOND
    if instant > through:
        return None
    following = blocks.first_from(instant)
    return Missed("missed", min(through, now, max(instant, following.after) if following else now))


def waits_for_events_until(first: Occurrence, timeline: Timeline) -> datetime:
    """Return when a skip stops waiting for the projections: once its instant is late, or an alert may be due."""
    limits = [first.version.spec.late_after_s, *(version.spec.deadline_s for version in timeline.versions)]
    return first.instant + timedelta(seconds=min(filter(None, limits)))


def confirmed_through(
    first: datetime, waits_until: datetime, projections_at: datetime, now: datetime
) -> datetime | None:
    """Return up to when a blocked tenant's skips may be recorded, or None if the instant `first` must wait.

    The end of the block may be published and not yet read, so a skip waits until the projections have passed it.
    Instants that waited only briefly keep a record each, as if they had not waited.
    """
    if now > waits_until:
        return max(projections_at, first + (now - waits_until) - ONE_MICROSECOND)
    if first > projections_at:
        return None
    return first if now - first <= _BRIEF_WAIT else projections_at


def last_dropped_instant(
    first: Occurrence,
    timeline: Timeline,
    policy: MissedPolicy,
    *,
    missed_before: datetime,
    now: datetime,
    calendars: Calendars,
    runs_counted: int,
) -> datetime | None:
    """Return the last instant of the lost stretch that starts at `first`, or None if `first` still runs.

    `first` is a missed occurrence. A stretch stays within one span, so that its record names the one version that
    governed it.
    """
    horizon = now - timedelta(seconds=first.version.spec.catchup_horizon_s)
    if policy == "all":
        return last_instant_before(first, min(horizon, missed_before))
    last = last_instant_before(first, missed_before) or first.instant
    if policy == "skip" or last < horizon:
        return last
    if _any_included_after(timeline, last, now, calendars, runs_counted):
        return last
    latest = _last_included(first.span, max(first.instant, horizon) - ONE_MICROSECOND, last, calendars)
    return last_instant_before(first, latest) if latest else last


def is_wholly_excluded(first: Occurrence, last: datetime, calendars: Calendars) -> bool:
    """Return whether calendars exclude every instant of the stretch from `first` through `last`."""
    return bool(first.excluded_by) and not _first_included(first.span, first.instant, last, calendars)


def _first_included(span: Span, after: datetime, through: datetime, calendars: Calendars) -> datetime | None:
    """Return the first instant that no calendar excludes."""
    found = occurrences([span], after, through, calendars, one_per_exclusion=True)
    return next((occurrence.instant for occurrence in found if not occurrence.excluded_by), None)


def _last_included(span: Span, after: datetime, through: datetime, calendars: Calendars) -> datetime | None:
    """Find the last instant that no calendar excludes, by bisection. `through` is an instant, and often the answer."""
    found = _first_included(span, through - ONE_MICROSECOND, through, calendars)
    probe = after
    while found != through and after < through:
        if instant := _first_included(span, probe, through, calendars):
            found = after = instant
        else:
            through = probe
        probe = after if through - after <= _ONE_SECOND else after + (through - after) / 2
    return found


def _any_included_after(
    timeline: Timeline, after: datetime, through: datetime, calendars: Calendars, runs_counted: int
) -> bool:
    while (found := next_occurrence(timeline.spans, after, runs_counted)) and found.instant <= through:
        if _first_included(found.span, after, through, calendars):
            return True
        after = found.span.through
    return False
