"""The coming instants of a recurrence, with the effect of bounds, calendars, jitter and clock changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from scheduler.decisions.run import jittered
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND
from scheduler.recurrence import Calendar, Series, parse
from schemas.errors import InvalidInput
from schemas.times import format_instant, format_time

MAX_EXCLUSIONS = 2000  # excluded stretches that one search steps over before it gives up
MAX_EXCLUDED_SHOWN = 100


class Upcoming(NamedTuple):
    instant: datetime
    local: datetime
    note: str | None  # how a clock change bears on it
    due_by: datetime  # after jitter: exact for a stored schedule, else the latest

    def as_json(self) -> dict[str, Any]:
        """As both the API and the offline command show it."""
        return {
            "instant": format_instant(self.instant),
            "local": self.local.isoformat(timespec="seconds"),
            "note": self.note,
            "due_by": format_time(self.due_by),
        }


@dataclass
class Preview:
    description: str
    details: list[Upcoming] = field(default_factory=list)
    excluded: list[datetime] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def instants(self) -> list[datetime]:
        return [upcoming.instant for upcoming in self.details]


def with_anchor(recurrence: Mapping[str, str | None], now: datetime) -> dict[str, str]:
    given = {name: text for name, text in recurrence.items() if text is not None}
    if "every" in given and "anchor" not in given:
        given["anchor"] = now.replace(microsecond=0).isoformat().replace("+00:00", "Z")
    return given


def check_bounds(starts_at: datetime | None, ends_at: datetime | None) -> None:
    if starts_at and ends_at and ends_at < starts_at:
        raise InvalidInput("ends_at", "is before starts_at, so the schedule could never run")


def included_instants(
    series: Series,
    after: datetime,
    calendars: Sequence[Calendar],
    ends_at: datetime | None,
    excluded: list[datetime] | None = None,
    max_exclusions: int = MAX_EXCLUSIONS,
) -> Iterator[datetime]:
    """The instants that no calendar excludes. The first few that one does are added to `excluded`."""
    steps = 0
    while steps < max_exclusions and (instant := series.next_after(after)) and instant <= (ends_at or instant):
        after = instant
        ends = [end for calendar in calendars if (end := calendar.excluded_until(instant, series.zone))]
        if not ends:
            yield instant
        elif excluded is not None and len(excluded) < MAX_EXCLUDED_SHOWN:
            excluded.append(instant)
        else:
            steps += 1
            after = max(instant, max(ends) - ONE_MICROSECOND)


def preview(
    recurrence: Mapping[str, str | None],
    zone: str,
    after: datetime,
    count: int,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    max_runs: int | None = None,
    jitter_s: int = 0,
    calendars: Sequence[Calendar] = (),
    trigger_id: str | None = None,
) -> Preview:
    series = parse(with_anchor(recurrence, after), zone)
    check_bounds(starts_at, ends_at)
    result = Preview(series.describe())
    start = max(after, starts_at - ONE_MICROSECOND) if starts_at else after
    instants = included_instants(series, start, calendars, ends_at, result.excluded)
    for instant in islice(instants, min(count, max_runs or count)):
        due_by = jittered(trigger_id, instant, jitter_s) if trigger_id else instant + timedelta(seconds=jitter_s)
        result.details.append(Upcoming(instant, instant.astimezone(series.zone), series.clock_note(instant), due_by))
    if count and not result.details:
        result.warnings.append(
            "the calendars exclude every instant in sight" if result.excluded else "there are no further instants"
        )
    return result
