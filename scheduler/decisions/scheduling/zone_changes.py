"""Noticing that a change of zone repeats or drops the present period's run."""

from datetime import UTC, datetime, timedelta

from scheduler.decisions.scheduling import explain_text
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, span_of
from scheduler.decisions.spec import Version
from scheduler.recurrence import load_zone, resolve_wall
from schemas.times import format_instant


def zone_change_warnings(old: Version, new: Version, last_decided: datetime | None, now: datetime) -> list[str]:
    """Return a sentence for the run that the edit repeats or drops, if there is one.

    Moving west makes the schedule live some hours of its wall clock again, and moving east jumps over some.
    """
    if old.spec.zone == new.spec.zone or not old.spec.is_readable or not new.spec.series.follows_wall_clock:
        return []
    zone, change = load_zone(new.spec.zone), f"the change of zone from {old.spec.zone} to {new.spec.zone}"
    old_next, new_next = (span_of(version, now).next_after(now) for version in (old, new))
    if last_decided and new_next and new_next != old_next and _wall(new, new_next) <= _wall(old, last_decided):
        again = f"{explain_text.local(new_next, zone)} runs at {format_instant(new_next)}"
        return [f"{change} repeats a run: {again}, although that time came at {format_instant(last_decided)} already"]
    if old_next and old_next != new_next:
        moved = resolve_wall(_wall(old, old_next), zone).instants[0].astimezone(UTC)
        if moved <= now and _names(new, moved) and not _names(new, old_next):
            passed = f"{explain_text.local(moved, zone)} has passed, so the run due at {format_instant(old_next)}"
            return [f"{change} drops a run: {passed} does not happen; start it by hand if it is owed"]
    return []


def _wall(version: Version, instant: datetime) -> datetime:
    return (instant + timedelta(seconds=version.spec.offset_s(instant))).replace(tzinfo=None)


def _names(version: Version, instant: datetime) -> bool:
    return version.spec.next_after(instant - ONE_MICROSECOND) == instant
