"""Cron expressions and zones, over a thousand different pairs, that fall due when a case wants them to."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from scheduler.recurrence import load_zone, parse, zone_names
from schemas.times import format_instant

ZONES = 300
HISTORY_DAYS = 5


class Rule(NamedTuple):
    cron: str
    zone: str
    next_instant: datetime
    offset_s: int

    @property
    def recurrence(self):
        """Without a cron expression it is a one-off."""
        return {"cron": self.cron} if self.cron else {"at": format_instant(self.next_instant)}


@cache
def zones():
    return sorted(name for name in zone_names() if "/" in name and not name.startswith("Etc/"))[:ZONES]


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def rule_after(cron, zone, after):
    instant = parse({"cron": cron}, zone).next_after(after)
    return Rule(cron, zone, instant, int(instant.astimezone(load_zone(zone)).utcoffset().total_seconds()))


def due_together(instant_s):
    """Daily, weekly and monthly rules that all name this instant. A zone that repeats the hour is left out."""
    instant = moment(instant_s)
    rules = []
    for zone in zones():
        wall = instant.astimezone(load_zone(zone))
        weekday = wall.isoweekday() % 7
        for days in ("* * *", f"* * {weekday}", f"* * {weekday},{(weekday + 3) % 7}", f"{wall.day} * *"):
            cron = f"{wall.second} {wall.minute} {wall.hour} {days}"
            rules.append(rule_after(cron, zone, instant - timedelta(seconds=1)))
    return [rule for rule in rules if rule.next_instant == instant]


def every_minute(first_s):
    """Per-minute rules, equally many for each second, from this instant on."""
    after = moment(first_s - 1)
    return [rule_after(f"{second} * * * * *", zone, after) for zone in zones()[:20] for second in range(60)]


def every_second(first_s):
    return [rule_after("* * * * * *", "UTC", moment(first_s - 1))]


def history_start(now):
    """The first day of last month. Stored schedules ran on five days soon after it."""
    return (now.replace(day=1) - timedelta(days=1)).replace(day=1, hour=0, minute=0, second=0, microsecond=0)


def at_rest(after):
    """Rules for five days of last month, so that they have a history and are next due in most of a year."""
    days = f"15-{14 + HISTORY_DAYS} {history_start(datetime.now(UTC)).month}"
    times = ("0 0", "30 6", "0 9", "15 18")
    return [rule_after(f"{time} {days} *", zone, after) for zone in zones() for time in times]


def instants_between(rule, after, through):
    """The rule as it stood before each of those instants."""
    found = []
    while (rule := rule_after(rule.cron, rule.zone, after)).next_instant <= through:
        found.append(rule)
        after = rule.next_instant
    return found
