"""Cron expressions and RFC 5545 rules in English, worded from the same values that decide their fires."""

from collections.abc import Iterable, Sequence

from scheduler.recurrence.cron_fields import CronFields, MonthDays, MonthEnd
from scheduler.recurrence.epoch_seconds import DAY
from scheduler.recurrence.rrule_days import date_parts, numbers_weekdays_by_month
from scheduler.recurrence.rrule_lines import RuleSet
from scheduler.recurrence.rrule_periods import PERIOD_SECONDS
from scheduler.recurrence.rrule_skip import can_lack_a_day
from scheduler.recurrence.rrule_text import Rule, Stamp
from scheduler.recurrence.wording import (
    WEEKDAYS,
    capitalised,
    counted,
    every,
    listed,
    long_date,
    long_moment,
    month_names,
    numbered,
    ordinal,
    ordinals,
    spans,
    times_of_day,
)

_DATES_SHOWN = 3
_PERIOD_NAMES = {
    "SECONDLY": "second",
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}


def describe_cron(fields: CronFields) -> str:
    times = times_of_day(fields.hours, fields.minutes, fields.seconds)
    clauses = [times]
    if days := _cron_days(fields):
        clauses.append(days)
    elif times.startswith("at ") and "every hour" not in times and "every minute" not in times:
        clauses.append("every day")
    if len(fields.months) < 12:
        clauses.append(f"in {month_names(fields.months)}")
    if fields.years is not None:
        clauses.append(f"in {_years(fields.years)}")
    return capitalised(", ".join(clauses))


def _years(years: Sequence[int]) -> str:
    first, last = years[0], years[-1]
    if len(years) > 4 and (step := years[1] - first) > 1 and list(years) == list(range(first, last + 1, step)):
        return f"every {ordinal(step)} year from {first} through {last}"
    return listed(spans(years))


def _cron_days(fields: CronFields) -> str | None:
    any_date = sum(day > 0 for day in fields.month_days.days) == 31
    any_weekday = len(fields.week_days.weekdays) == 7
    if (any_date or any_weekday) if fields.either_day else (any_date and any_weekday):
        return None
    pairs = [*((0, weekday) for weekday in fields.week_days.weekdays), *fields.week_days.numbered]
    if any_date:
        return f"on {_weekdays(pairs, 'month', 'and')}"
    dates = _cron_dates(fields.month_days)
    if any_weekday:
        return f"on {dates}"
    if fields.either_day:
        return f"on {dates} and also on {_weekdays(pairs, 'month', 'and')}"
    return f"on {dates} when that is {_weekdays(pairs, 'month', 'or')}"


def _cron_dates(month_days: MonthDays) -> str:
    parts = [f"the {ordinals(month_days.days)} day"] if month_days.days else []
    for day in month_days.nearest_weekday_to:
        noun = " day" if day < 0 else ""
        parts.append("the last weekday" if day == -1 else f"the weekday nearest the {ordinal(day)}{noun}")
    text, latest = f"{listed(parts)} of the month", max(month_days.nearest_weekday_to, default=0)
    if month_days.month_end is MonthEnd.DROPS_SUNDAY and latest >= 28:
        late = listed((ordinal(day) for day in month_days.nearest_weekday_to if day >= 28), "or")
        return f"{text} (but not for the {late} when that is a Sunday that ends the month)"
    if month_days.month_end is MonthEnd.ADDS_FRIDAY and latest >= 29:
        return f"{text} (or the {ordinal(latest - 1)}, if it is a Friday that ends the month)"
    return text


def _weekdays(pairs: Iterable[tuple[int, int]], within: str, conjunction: str) -> str:
    given = sorted(pairs, key=lambda pair: (pair[0] < 0, pair))
    parts = spans((weekday for position, weekday in given if position == 0), lambda weekday: WEEKDAYS[weekday])
    parts += [f"the {ordinal(position)} {WEEKDAYS[day]} of the {within}" for position, day in given if position]
    return listed(parts, conjunction)


def describe_rule_set(rule_set: RuleSet) -> str:
    parts = [describe_rule(rule) for rule in rule_set.rules]
    if dates := list(dict.fromkeys(rule_set.dates)):
        shown = [_stamp(each) for each in dates[:_DATES_SHOWN]]
        others = [counted(len(dates) - len(shown), "other date")] if len(dates) > len(shown) else []
        parts.append(f"on {listed([*shown, *others])}")
    text = "; and ".join(parts)
    if rule_set.exclusions:
        text += f"{';' if len(parts) > 1 else ','} less {counted(len(set(rule_set.exclusions)), 'excluded date')}"
    return capitalised(text)


def _stamp(stamp: Stamp) -> str:
    if stamp.is_date:
        return long_date(stamp.moment)
    return long_moment(stamp.moment) + (" UTC" if stamp.moment.tzinfo else "")


def describe_rule(rule: Rule) -> str:
    period = _PERIOD_NAMES[rule.frequency]
    clauses = [every(rule.interval, period), *_rule_days(rule), *_rule_times(rule)]
    if rule.positions:
        clauses.append(f"keeping only the {ordinals(rule.positions)} of these times in each {period}")
    if rule.week_start and (rule.weeks or (period == "week" and (rule.interval > 1 or rule.positions))):
        clauses.append(f"with weeks that start on {WEEKDAYS[rule.week_start]}")
    clauses.append(f"from {long_moment(rule.start)}")
    if rule.count:
        clauses.append("once" if rule.count == 1 else counted(rule.count, "time"))
    if rule.until:
        clauses.append(f"until {'the end of ' if rule.until.is_date else ''}{_stamp(rule.until)}")
    return ", ".join(clauses)


def _rule_days(rule: Rule) -> list[str]:
    months, month_days, weekdays = date_parts(rule)
    conditions = []
    if rule.year_days:
        conditions.append(f"the {ordinals(rule.year_days)} day of the year")
    if month_days:
        conditions.append(f"the {ordinals(month_days)} day of the month")
    if weekdays:
        within = "month" if numbers_weekdays_by_month(rule) else "year"
        conditions.append(_weekdays(weekdays, within, "or" if conditions else "and"))
    clauses = []
    if conditions:
        first, *others = conditions
        clauses.append(f"on {first} when that is {listed(others)}" if others else f"on {first}")
    if rule.weeks:
        clauses.append(f"in the {ordinals(rule.weeks)} week of the year")
    if months:
        clauses.append(f"in {month_names(months)}")
    if rule.skip != "OMIT" and can_lack_a_day(rule):
        clauses.append(f"or on the {'next' if rule.skip == 'FORWARD' else 'previous'} day that exists")
    return clauses


def _rule_times(rule: Rule) -> list[str]:
    length = PERIOD_SECONDS.get(rule.frequency, DAY)
    start = rule.start
    if length == DAY:
        hours, minutes = rule.hours or (start.hour,), rule.minutes or (start.minute,)
        return [times_of_day(hours, minutes, rule.seconds or (start.second,))]
    clauses = []
    parts = (
        ("second", 1, rule.seconds, start.second),
        ("minute", 60, rule.minutes, start.minute),
        ("hour", 3600, rule.hours, start.hour),
    )
    for name, unit, values, default in parts:
        if unit >= length and values:
            clauses.append(f"only during {numbered(name, values)}")
        elif unit < length and (values or default):
            clauses.append(f"at {numbered(name, values or (default,))}")
    return clauses
