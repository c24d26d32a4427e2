"""Whether a run, or a skip for a calendar, agrees with the revisions that were in force at its instant."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.decisions.scheduling.occurrences import NO_CALENDARS, Occurrence, occurrence_at
from scheduler.recurrence import Calendar, load_zone

# An edit is dated before it commits, and until then the tick reads the revision before it. This is ample for that.
COMMITS_WITHIN = timedelta(minutes=5)


class DatedRevision(NamedTuple):
    """A calendar as it was after `after`, up to and including `through`."""

    after: datetime
    through: datetime
    number: int
    calendar: Calendar


CalendarHistories = Mapping[str, Sequence[DatedRevision]]
"""The known revisions of a tenant's calendars, by name."""


def why_not_run(occurrence: Occurrence, histories: CalendarHistories) -> str | None:
    """Return what is wrong with running the occurrence, if a calendar certainly excluded it."""
    zone = load_zone(occurrence.version.spec.zone)
    excluding = {
        name: revisions[0]
        for name, revisions in _possible_revisions(occurrence, histories).items()
        if revisions and all(each.excludes(occurrence.instant, zone) for each in revisions)
    }
    name = occurrence_at(occurrence.span, occurrence.instant, excluding).excluded_by
    return name and f"it ran, although the calendar {name} excluded it"


def why_not_skipped(occurrence: Occurrence, histories: CalendarHistories) -> str | None:
    """Return what is wrong with skipping the occurrence for a calendar, if certainly none excluded it."""
    zone = load_zone(occurrence.version.spec.zone)
    if occurrence_at(occurrence.span, occurrence.instant, NO_CALENDARS).excluded_by:  # by its placement's own
        return None
    for revisions in _possible_revisions(occurrence, histories).values():
        if not revisions or any(each.excludes(occurrence.instant, zone) for each in revisions):
            return None
    return "it was skipped, although no calendar excluded it"


def _possible_revisions(occurrence: Occurrence, histories: CalendarHistories) -> dict[str, list[Calendar]]:
    """Return what may have decided it, for each calendar that is looked up by name. The list is empty if unknown."""
    spec = occurrence.version.spec
    return {} if spec.moves else {name: _at(histories.get(name, ()), occurrence.instant) for name in spec.calendars}


def _at(history: Sequence[DatedRevision], instant: datetime) -> list[Calendar]:
    earliest = instant - COMMITS_WITHIN
    found = [each for each in history if each.after < instant and earliest <= each.through]
    if not found or found[-1].through < instant or (earliest <= found[0].after and found[0].number > 1):
        return []
    return [each.calendar for each in found]
