"""Warnings about legal rules that often do not mean what was intended, each with a rule to use instead."""

import json
from calendar import monthrange
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from scheduler.recurrence.anchored import EverySeries
from scheduler.recurrence.any_of import AnySeries
from scheduler.recurrence.cron import CronSeries
from scheduler.recurrence.cron_fields import CronFields, MonthDays, WeekDays
from scheduler.recurrence.cron_writer import cron_rule
from scheduler.recurrence.moments import parse_moment
from scheduler.recurrence.parsing import parse, zone_for
from scheduler.recurrence.rrule import OneRule, RruleSeries
from scheduler.recurrence.rrule_days import ALL_MONTHS, date_parts
from scheduler.recurrence.rrule_text import Rule
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import MONTHS, WEEKDAYS, time_of
from schemas.errors import InvalidInput

_DAY = timedelta(days=1)
_DAYS_SEARCHED = 120  # on which a rule fires
_DRIFT_SEARCHED = timedelta(days=400)
_LEAST_CLOCK_SEASON_DAYS = 14
_LAST_YEAR_SEARCHED = 9000
_EVERY_DATE = MonthDays(tuple(range(1, 32)))
_EVERY_WEEKDAY = WeekDays(tuple(range(7)))


def surprises(
    recurrence: Mapping[str, Any], zone: str, after: datetime, ends_at: datetime | None = None
) -> Iterator[str]:
    """Yield the warnings about a valid, anchored recurrence, as it will run from `after` until `ends_at`."""
    whole = parse(recurrence, zone)
    members = whole.members if isinstance(whole, AnySeries) else [whole]
    for index, (rule, series) in enumerate(zip(recurrence.get("any") or [recurrence], members, strict=True)):
        check = _Check(whole, rule, after, ends_at or datetime.max.replace(tzinfo=UTC))
        for warning in check.warnings(series):
            place = "" if series is whole else f"recurrence.any[{index}]: "
            zone_is_inside = zone_for(rule) != "UTC"
            yield place + warning + (f"; keep the zone {whole.zone.key}" if zone_is_inside else "")


@dataclass
class _Check:
    whole: Series
    rule: Mapping[str, str]
    after: datetime
    ends_at: datetime

    def warnings(self, series: Series) -> Iterator[str]:
        if isinstance(series, CronSeries):
            fields = series.fields
            yield from self._either_day(fields) if fields.either_day else self._short_months_of_cron(fields)
        elif isinstance(series, RruleSeries):
            for part in series.parts:
                yield from self._short_months_of_rrule(series, part.rule)
        elif isinstance(series, EverySeries):
            yield from self._drift(series)

    def _use(self, *rules: Mapping[str, str]) -> str:
        """Return the rules as JSON that can take the place of the one being checked."""
        if len(rules) > 1 and not isinstance(self.whole, AnySeries):
            return json.dumps({"any": rules})
        return ", ".join(map(json.dumps, rules))

    def _either_day(self, fields: CronFields) -> Iterator[str]:
        both = replace(fields, either_day=False)
        by_date, by_weekday = replace(both, week_days=_EVERY_WEEKDAY), replace(both, month_days=_EVERY_DATE)
        if by_date == by_weekday:
            return
        days, weekdays = fields.month_days, fields.week_days
        week = days.days[-1] // 7 if days.days else 0
        if week > 0 and days == MonthDays(tuple(range(7 * week - 6, 7 * week + 1))) and not weekdays.numbered:
            both = replace(by_weekday, week_days=WeekDays((), tuple((week, day) for day in weekdays.weekdays)))
        choices = {"for the days that match both": [both], "to keep either": [by_date, by_weekday]}
        rules = {purpose: list(map(cron_rule, each)) for purpose, each in choices.items()}
        advice = [f"{purpose}, use {self._use(*each)}" for purpose, each in rules.items() if self._are_valid(each)]
        yield "; ".join(["day-of-month and day-of-week are both set, so it runs on days that match either", *advice])

    def _are_valid(self, rules: Sequence[Mapping[str, str]]) -> bool:
        try:
            return all(parse(rule, self.whole.zone.key) for rule in rules)
        except InvalidInput:
            return False

    def _short_months_of_cron(self, fields: CronFields) -> Iterator[str]:
        if len(fields.week_days.weekdays) < 7:
            return
        given = fields.month_days
        for name in ("days", "nearest_weekday_to"):
            days: tuple[int, ...] = getattr(given, name)
            if not (short := _months_without_a_run(days, fields.months)):
                continue
            last_day = MonthDays((-1,)) if name == "days" else MonthDays((), (-1,))
            filling = replace(fields, month_days=last_day, months=short)
            try:
                missed = self._first_missed(CronSeries(filling, self.whole.zone), days)
            except InvalidInput:
                continue
            rules = [self.rule, cron_rule(filling)]
            alone = given.days + given.nearest_weekday_to == days[:1]
            if alone and all(days[0] >= monthrange(2000, month)[1] for month in fields.months):
                rules = [cron_rule(replace(fields, month_days=last_day))]
            if missed:
                yield f"{_skips(days, fields.months, missed)} use {self._use(*rules)}"

    def _short_months_of_rrule(self, series: RruleSeries, rule: Rule) -> Iterator[str]:
        months, days, weekdays = date_parts(rule)
        is_daily = rule.frequency == "DAILY" and rule.interval == 1 and not rule.positions
        if not (is_daily or rule.frequency in ("MONTHLY", "YEARLY")) or "SKIP" in rule.given:
            return
        if weekdays or rule.year_days or rule.weeks or not _months_without_a_run(days, months or ALL_MONTHS):
            return
        frequency = "MONTHLY" if is_daily else rule.frequency
        parts = rule.given | {"FREQ": frequency, "RSCALE": "GREGORIAN", "SKIP": "BACKWARD"}
        moving = replace(rule, frequency=frequency, skip="BACKWARD", given=parts)
        if missed := self._first_missed(OneRule(moving, series.zone), days):
            line = "RRULE:" + ";".join(f"{name}={value}" for name, value in parts.items())
            rule_set = series.rule_set
            if len(rule_set.rules) > 1 or rule_set.dates or rule_set.exclusions:
                yield f"{_skips(days, months, missed)} write that line as {line}"
            else:
                yield f"{_skips(days, months, missed)} use {self._use(_rrule(rule.start, line))}"

    def _first_missed(self, filling: Series, days: Sequence[int]) -> datetime | None:
        """Return the first local time at which `filling` stands in for a missing day, and no rule of the whole runs."""
        after = self.after
        for _ in range(_DAYS_SEARCHED):
            if (fire := filling.next_after(after)) is None or fire > self.ends_at:
                break
            local = fire.astimezone(filling.zone)
            is_short = local.day not in days and monthrange(local.year, local.month)[1] < max(days)
            if is_short and not self.whole.fires_at(fire):
                return local
            after = max(fire, local.replace(hour=23, minute=59, second=59))
        return None

    def _drift(self, series: EverySeries) -> Iterator[str]:
        first = series.next_after(self.after)
        second = first and series.next_after(first)
        if not first or not second or first.year > _LAST_YEAR_SEARCHED or (interval := second - first) % _DAY:
            return
        zone, days = series.zone, interval.days
        stride = interval * -(-_LEAST_CLOCK_SEASON_DAYS // days)
        later = (series.next_after(first + stride * n - _DAY) for n in range(1, _DRIFT_SEARCHED // stride + 1))
        times = {time_of(fire.astimezone(zone)) for fire in (first, second, *later) if fire and fire <= self.ends_at}
        if len(times) < 2:
            return
        anchor = parse_moment(self.rule["anchor"], "recurrence.anchor")
        start = anchor.astimezone(zone) if anchor.tzinfo and anchor.year > 1 else anchor
        start = start if time_of(start) in times else first.astimezone(zone)
        if days in (1, 7) and first - self.after <= interval:
            weekday = "*" if days == 1 else WEEKDAYS[start.weekday()][:3].upper()
            instead = {"cron": f"{start.second} {start.minute} {start.hour} * * {weekday}".removeprefix("0 ")}
        else:
            instead = _rrule(start, f"RRULE:FREQ=DAILY;INTERVAL={days}")
        yield (
            f"an interval counts a day as 24 hours, so as clocks change in {zone.key} it runs at "
            f"{' or '.join(sorted(times))}; to stay at {time_of(start)}, use {self._use(instead)}"
        )


def _months_without_a_run(days: Sequence[int], months: Sequence[int]) -> tuple[int, ...]:
    """Return the months that can lack one of the days, and whose last day is not among them either."""
    if not days or max(days) <= 28 or -1 in days or _is_a_step(days):
        return ()
    lengths = {month: monthrange(2001, month)[1] for month in months}
    return tuple(month for month, length in lengths.items() if length < max(days) and length not in days)


def _is_a_step(days: Sequence[int]) -> bool:
    """Tell whether the days are every so many, as from `*/2`, so that none of them is meant for its own sake."""
    is_even = len(days) > 2 and list(days) == list(range(days[0], 32, days[1] - days[0]))
    return is_even and (days[0] == 1 or (len(days) > 4 and days[0] <= days[1] - days[0]))


def _skips(days: Sequence[int], months: Sequence[int], missed: datetime) -> str:
    if tuple(months) == (2,) and max(days) == 29:
        return f"29 February is a leap day, so it is skipped in {missed.year}; to run on February's last day,"
    month = f"{MONTHS[missed.month - 1]} {missed.year}"
    return f"months without day {max(days)} are skipped, such as {month}; to run on their last day instead,"


def _rrule(start: datetime, line: str) -> dict[str, str]:
    return {"rrule": f"DTSTART:{start.year:04}{start:%m%dT%H%M%S} {line}"}
