"""Which missed instants never run. The cost does not grow with their number."""

from datetime import datetime, timedelta

from scheduler.decisions.timeline import TICK, Due, Timeline
from schemas.vocabulary import MissedPolicy


def is_missed(due: Due, now: datetime) -> bool:
    return (now - due.instant).total_seconds() > due.span.version.rules.late_after_s


def lost_through(
    due: Due, timeline: Timeline, policy: MissedPolicy, now: datetime, runs_counted: int
) -> datetime | None:
    """The last of the stretch of lost instants that starts at `due`, a missed one. None if `due` itself still runs.

    A stretch stays within one span, so that its record names the one version that governed it.
    """
    rules = due.version.rules
    on_time_from = now - timedelta(seconds=rules.late_after_s)
    horizon = now - timedelta(seconds=rules.catchup_horizon_s)

    def last_before(moment: datetime) -> datetime | None:
        if moment <= due.instant:
            return None
        if (due.span.next_after(due.instant) or moment) >= moment:
            return due.instant
        return due.span.last_before(moment, due.instant - TICK) or due.instant

    if policy == "all":
        return last_before(min(horizon, on_time_from))
    last = last_before(on_time_from) or due.instant
    if policy == "skip" or last < horizon:
        return last
    following = timeline.next_after(last, runs_counted)
    return last if following and following.instant <= now else last_before(last)
