"""Writes the values of cron fields as text again, for the rules that a warning suggests."""

from collections.abc import Iterable, Sequence

from scheduler.recurrence.cron_fields import CronFields, MonthDays, WeekDays
from scheduler.recurrence.wording import WEEKDAYS, spans


def cron_rule(fields: CronFields) -> dict[str, str]:
    """Return a rule on which a day must match both day fields: plain cron, or else a dialect that can say it."""
    seconds = _values(fields.seconds, 0, 60, starred=True)
    minutes = _values(fields.minutes, 0, 60, starred=not fields.fixed_time)
    hours = _values(fields.hours, 0, 24, starred=not fields.fixed_time)
    days, weekdays = _month_days(fields.month_days), _week_days(fields.week_days)
    text = f"{minutes} {hours} {days} {_values(fields.months, 1, 12, starred=len(fields.months) == 12)}"
    if fields.years is not None:
        return {"cron": f"{seconds} {text} ? {_list(fields.years)}", "dialect": "quartz"}
    if "*" not in (days, weekdays):
        return {"cron": f"{seconds} {text} {weekdays}", "dialect": "spring"}
    return {"cron": f"{seconds} {text} {weekdays}".removeprefix("0 ")}


def _values(values: Sequence[int], low: int, size: int, *, starred: bool) -> str:
    """`starred` allows `*`, which in the minute or hour field makes a rule follow the real clock."""
    step = values[1] - values[0] if len(values) > 1 else 0
    if starred and step and list(values) == list(range(low, low + size, step)):
        return "*" if step == 1 else f"*/{step}"
    return _list(values)


def _list(values: Iterable[int]) -> str:
    return ",".join(spans(values)).replace(" through ", "-")


def _month_days(month_days: MonthDays) -> str:
    from_start = [day for day in month_days.days if day > 0]
    if len(from_start) == 31:
        return "*"
    from_end = ["L" if day == -1 else f"L{day + 1}" for day in month_days.days if day < 0]
    nearest = ["LW" if day == -1 else f"{day}W" for day in month_days.nearest_weekday_to]
    return ",".join(filter(None, [_list(from_start), *from_end, *nearest]))


def _week_days(week_days: WeekDays) -> str:
    if len(week_days.weekdays) == 7:
        return "*"
    names = [name[:3].upper() for name in WEEKDAYS]
    numbered = [names[day] + ("L" if position == -1 else f"#{position}") for position, day in week_days.numbered]
    return ",".join([*(names[day] for day in week_days.weekdays), *numbered])
