"""Slow, plain readings of the rules that share no code with the product."""

from calendar import isleap, monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import count, product

MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)
WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]

# A zone and the UTC hour of one of its clock changes.
CHANGES = [
    (zone, datetime.fromisoformat(f"{hour}:00Z"))
    for zone, hours in {
        "America/New_York": ["2026-03-08T07", "2026-11-01T06"],
        "Australia/Lord_Howe": ["2024-10-05T15", "2025-04-05T15"],
        "Pacific/Apia": ["2011-12-30T10"],
        "Antarctica/Troll": ["2025-03-30T01", "2025-10-26T01"],
        "America/Havana": ["2024-03-10T05", "2024-11-03T05"],
        "America/Nuuk": ["2025-03-30T01", "2025-10-26T01"],
        "Pacific/Kwajalein": ["1969-09-30T13", "1993-08-21T12"],
        "Pacific/Chatham": ["2025-09-27T14", "2026-04-04T14"],
        "Europe/Dublin": ["2025-03-30T01", "2025-10-26T01"],
    }.items()
    for hour in hours
]


def shown(instant, zone):
    return instant.astimezone(zone).replace(tzinfo=None)


def cron_walk(matches, fixed_time, zone, start, end):
    """Watch the clock minute by minute, as a cron daemon does."""
    fires = []
    instant = start - 2 * DAY
    highest = shown(instant, zone)
    while instant < end:
        instant += MINUTE
        wall = shown(instant, zone)
        due = not fixed_time and matches(wall)
        while fixed_time and highest < wall:
            highest += MINUTE
            due = due or matches(highest)
        if due and instant > start:
            fires.append(instant)
    return fires


def cron_day_of_month(item, day):
    length = monthrange(day.year, day.month)[1]
    workdays = [n for n in range(1, length + 1) if day.replace(day=n).weekday() < 5]
    if item == "LW":
        return day.day == workdays[-1]
    if item.startswith("L"):
        return day.day == length + int(item[1:] or 0)
    if item.endswith("W"):
        target = int(item[:-1])
        return target <= length and day.day == min(workdays, key=lambda n: abs(n - target))
    return cron_item(item, day.day, 1)


def cron_day_of_week(item, day):
    number = day.isoweekday() % 7
    if item.endswith("L"):
        return number == int(item[0]) % 7 and (day + 7 * DAY).month != day.month
    if "#" in item:
        return number == int(item[0]) % 7 and (day.day + 6) // 7 == int(item[2])
    return cron_item(item, number, 0) or (number == 0 and item[0] != "*" and cron_item(item, 7, 0))


def cron_item(item, value, low):
    span, _, step = item.partition("/")
    first, _, last = span.replace("*", f"{low}-99").partition("-")
    first, last = int(first), int(last or (99 if step else first))
    if first > last:
        return value >= first or value <= last
    return first <= value <= last and (value - first) % int(step or 1) == 0


def cron_day(month_day, month, week_day, day):
    by_date = any(cron_day_of_month(item, day) for item in month_day.split(","))
    by_weekday = any(cron_day_of_week(item, day) for item in week_day.split(","))
    both = "*" in (month_day[0], week_day[0])
    in_month = any(cron_item(item, day.month, 1) for item in month.split(","))
    return in_month and ((by_date and by_weekday) if both else (by_date or by_weekday))


def rrule_walk(start, rule, zone, end):
    """Expand every period from DTSTART, then turn the wall times into instants."""
    walls = []
    near_a_change = shown(end, zone) - shown(end - DAY, zone) != DAY
    margin = MINUTE if rule["FREQ"] == "SECONDLY" and not near_a_change else 2 * DAY
    for period in periods(start, rule, shown(end, zone) + margin):
        if "BYSETPOS" in rule:
            period = [wall for n, wall in enumerate(period) if {n + 1, n - len(period)} & set(rule["BYSETPOS"])]
        walls += [wall for wall in period if wall >= start]
    instants = {wall.replace(tzinfo=zone).astimezone(UTC) for wall in walls[: rule.get("COUNT")]}
    return sorted(instant for instant in instants if instant <= end)


def periods(start, rule, end):
    frequency = rule["FREQ"]
    fixed = {"SECONDLY": 3, "MINUTELY": 2, "HOURLY": 1}.get(frequency, 0)
    names = ["BYHOUR", "BYMINUTE", "BYSECOND"]
    for step in count(0, rule["INTERVAL"]):
        first, length = period_start(start, rule, step)
        if first > end:
            return
        clock = [first.hour, first.minute, first.second] if fixed else [start.hour, start.minute, start.second]
        if any(value not in rule.get(name, [value]) for name, value in zip(names[:fixed], clock, strict=False)):
            continue
        choices = [[clock[n]] if n < fixed else sorted(rule.get(names[n], [clock[n]])) for n in range(3)]
        days = [day for n in range(length) if rrule_day(day := first.date() + n * DAY, start, rule)]
        yield [datetime.combine(day, time(*parts)) for day in days for parts in product(*choices)]


def period_start(start, rule, step):
    """The period's first moment, and how many days it touches."""
    if rule["FREQ"] == "YEARLY":
        return datetime(start.year + step, 1, 1), 365 + isleap(start.year + step)
    if rule["FREQ"] == "MONTHLY":
        year, month = divmod(start.year * 12 + start.month - 1 + step, 12)
        return datetime(year, month + 1, 1), monthrange(year, month + 1)[1]
    if rule["FREQ"] == "WEEKLY":
        return week_start(start, rule) + 7 * step * DAY, 7
    seconds = {"DAILY": 86400, "HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}[rule["FREQ"]]
    return start + timedelta(seconds=seconds * step), 1


def week_start(day, rule):
    while WEEKDAYS[day.weekday()] != rule.get("WKST", "MO"):
        day -= DAY
    return day


def rrule_day(day, start, rule):
    frequency = rule["FREQ"]
    in_month = (day.day, day.day - monthrange(day.year, day.month)[1] - 1)
    in_year = (day.timetuple().tm_yday, (day - date(day.year + 1, 1, 1)).days)
    checks = [day.month in rule.get("BYMONTH", [day.month])]
    for name, numbers in (("BYMONTHDAY", in_month), ("BYYEARDAY", in_year)):
        checks.append(name not in rule or any(number in rule[name] for number in numbers))
    if "BYWEEKNO" in rule:
        checks.append(any(number in rule["BYWEEKNO"] for number in week_numbers(day, rule)))
    if "BYDAY" in rule:
        forward, backward = in_month if frequency == "MONTHLY" or "BYMONTH" in rule else in_year
        prefixes = ("", (forward + 6) // 7, backward // 7)
        checks.append(any(f"{prefix}{WEEKDAYS[day.weekday()]}" in rule["BYDAY"] for prefix in prefixes))
    if not {"BYDAY", "BYMONTHDAY", "BYYEARDAY"} & set(rule):
        checks.append(frequency != "WEEKLY" or day.weekday() == start.weekday())
        checks.append(frequency not in ("MONTHLY", "YEARLY") or day.day == start.day)
        checks.append(frequency != "YEARLY" or "BYMONTH" in rule or day.month == start.month)
    return all(checks)


def week_numbers(day, rule):
    """Week 1 is the one that holds 4 January."""
    firsts = [week_start(date(day.year + n, 1, 4), rule) for n in (-1, 0, 1, 2)]
    return (
        (day - max(first for first in firsts if first <= day)).days // 7 + 1,
        (day - min(first for first in firsts if first > day)).days // 7,
    )
