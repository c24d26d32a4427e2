"""Versions, timelines and times for the tests of scheduling decisions."""

from datetime import UTC, datetime

from scheduler.decisions.scheduling.timeline import Timeline
from scheduler.decisions.spec import ScheduleSpec, Version, rule_from_json
from scheduler.recurrence import parse_calendar


def at(clock, day=1):
    """Return a time on a day of March 2027. The 1st is a Monday."""
    return datetime.fromisoformat(f"2027-03-{day:02}T{clock}").replace(tzinfo=UTC)


def version(rule="0 * * * *", *, number=1, since="08:30", **options):
    return Version(
        version_id=f"v{number}",
        trigger_id="00000000-0000-7000-8000-000000000001",
        tenant_id="acme",
        name="job",
        number=number,
        effective_at=at(since),
        payload_bytes=0,
        description=None,
        labels="{}",
        spec=ScheduleSpec(recurrence=rule_from_json({"cron": rule} if isinstance(rule, str) else rule), **options),
    )


def timeline(rule="0 * * * *", **options):
    """Return the timeline of a schedule that was created at 08:30 and is hourly by default."""
    return Timeline([version(rule, **options)])


def closed(start, end):
    """Return the calendar "closed", which excludes the times from `start` up to but not including `end`."""
    return {"closed": parse_calendar({"ranges": [{"from": start.isoformat(), "to": end.isoformat()}]})}
