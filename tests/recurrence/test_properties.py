from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, time, timedelta
from random import Random

import pytest

from scheduler.recurrence import load_zone, parse
from schemas.errors import InvalidInput
from tests.recurrence import brute_force
from tests.recurrence.brute_force import CHANGES, DAY, WEEKDAYS

SECOND = timedelta(seconds=1)


def assert_fires(recurrence, zone, expected, start, end, random):
    """The series has exactly these fires in (start, end], from wherever and in whichever direction it is asked."""
    try:
        series = parse(recurrence, zone)
    except InvalidInput as refusal:
        assert "never" in str(refusal) and not expected, recurrence
        return
    anywhere = [start + (end - start) * random.random() for _ in range(20)]
    near = [fire - SECOND / 2 for fire in random.sample(expected, min(len(expected), 10))]
    for after in [*anywhere, start, *expected, *near]:
        fire = series.next_after(after)
        index = bisect_right(expected, after)
        if index < len(expected):
            assert fire == expected[index], (recurrence, zone, after)
            assert fire > after and fire.tzinfo is UTC
        else:
            assert fire is None or fire > end, (recurrence, zone, after)
    for before in [*anywhere[:2], *expected[-1:]]:
        index = bisect_left(expected, before)
        assert series.last_before(before, floor=start) == (expected[index - 1] if index else None), recurrence
    assert series.describe()


def cron_field(random, low, high, *specials):
    def item():
        first, last = sorted(random.choices(range(low, high + 1), k=2))
        step = random.randint(1, high // 2)
        forms = [f"{first}", f"{first}-{last}", f"{last}-{first}", f"{first}-{last}/{step}", f"*/{step}"]
        return random.choice([*forms, *specials, *([f"{first}/{step}"] if high > 7 else [])])

    return "*" if random.random() < 0.25 else ",".join(item() for _ in range(random.randint(1, 3)))


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_cron_agrees_with_watching_the_clock_across_a_change(name, change):
    random = Random(f"{name}{change}")
    zone = load_zone(name)
    assert (change - DAY).astimezone(zone).utcoffset() != (change + DAY).astimezone(zone).utcoffset()
    near = brute_force.shown(change, zone).hour
    for _ in range(7):
        minute = random.choice([cron_field(random, 0, 59), str(random.randrange(60)), "*/20"])
        hour = random.choice([cron_field(random, 0, 23), str(near), str((near - 1) % 24)])
        minutes = {n for n in range(60) if any(brute_force.cron_item(item, n, 0) for item in minute.split(","))}
        hours = {n for n in range(24) if any(brute_force.cron_item(item, n, 0) for item in hour.split(","))}

        def matches(wall, minutes=minutes, hours=hours):
            return wall.minute in minutes and wall.hour in hours

        start, end = change - DAY / 4, change + DAY * 1.25
        expected = brute_force.cron_walk(matches, "*" not in (minute[0], hour[0]), zone, start, end)
        assert_fires({"cron": f"{minute} {hour} * * *"}, name, expected, start, end, random)


@pytest.mark.parametrize("seed", range(2))
def test_cron_agrees_with_trying_every_day(seed):
    random = Random(seed)
    for _ in range(20):
        month_day = cron_field(random, 1, 31, "L", "LW", "L-30", "L-2", "1W", "31W", f"{random.randint(1, 31)}W")
        month = cron_field(random, 1, 12)
        week_day = cron_field(
            random, 0, 7, f"{random.randint(0, 7)}L", f"{random.randint(0, 7)}#{random.randint(1, 5)}"
        )
        start = datetime(random.choice([1999, 2027, 2099]), 1, 1, tzinfo=UTC)
        days = [start.date() + n * DAY for n in range(500)]
        matching = [day for day in days if brute_force.cron_day(month_day, month, week_day, day)]
        expected = [datetime.combine(day, time(9), UTC) for day in matching]
        cron = f"0 9 {month_day} {month} {week_day}"
        assert_fires({"cron": cron}, "UTC", expected, start, start + 500 * DAY, random)


def random_rule(random, frequency, intervals, narrow_days=0.3):
    def some(values, most=4):
        return random.sample(list(values), random.randint(1, most))

    rule = {"FREQ": frequency, "INTERVAL": random.choice(intervals), "WKST": random.choice(WEEKDAYS)}
    parts = {"BYMONTH": some([1, 2, 3, 6, 10, 11, 12], 6), "BYDAY": some(WEEKDAYS, 6)}
    if frequency != "WEEKLY":
        parts["BYMONTHDAY"] = some([1, 2, 8, 13, 28, 29, 30, 31, -1, -2, -30], 8)
    if frequency not in ("DAILY", "WEEKLY", "MONTHLY"):
        parts["BYYEARDAY"] = some([1, 2, 60, 67, 305, 365, 366, -1, -2, -366], 8)
    rule |= {name: values for name, values in parts.items() if random.random() < narrow_days}
    if frequency == "YEARLY" and random.random() < 0.3:
        rule |= {"BYWEEKNO": some([1, 2, 20, 52, 53, -1, -52, -53]), "BYDAY": some(WEEKDAYS, 7)}
    elif frequency in ("MONTHLY", "YEARLY") and random.random() < 0.4:
        prefixes = ["", 1, 2, 5, -1, -5, 20, 53, -53]
        rule["BYDAY"] = [f"{random.choice(prefixes)}{day}" for day in some(WEEKDAYS)]
    for name, size in (("BYHOUR", 24), ("BYMINUTE", 60), ("BYSECOND", 60)):
        limits = frequency == "SECONDLY" or (frequency == "MINUTELY" and name != "BYSECOND")
        if random.random() < 0.35:
            rule[name] = some(range(size), size // 2 if limits or name == "BYHOUR" else 2)
    if any(name.startswith("BY") for name in rule) and random.random() < 0.3:
        rule["BYSETPOS"] = some([1, 2, 3, 7, 30, -1, -2, -5])
    if random.random() < 0.5:
        rule["COUNT"] = random.choice([1, 2, 7, 40, 300])
    return rule


def assert_rule(start, rule, name, end, random):
    parts = (f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}" for key, value in rule.items())
    text = f"DTSTART:{start:%Y%m%dT%H%M%S}\nRRULE:{';'.join(parts)}"
    expected = brute_force.rrule_walk(start, rule, load_zone(name), end)
    if len(expected) > 400:
        expected, end = expected[:400], expected[399]
    assert_fires({"rrule": text}, name, expected, start.replace(tzinfo=UTC) - DAY, end, random)


@pytest.mark.parametrize(
    ("frequency", "intervals", "days"),
    [
        ("YEARLY", [1, 1, 2, 3], 3000),
        ("MONTHLY", [1, 1, 2, 5, 13], 1500),
        ("WEEKLY", [1, 1, 2, 3, 60], 1000),
        ("DAILY", [1, 2, 7, 10, 400], 1000),
        ("HOURLY", [5, 12, 24, 25, 100], 400),
        ("MINUTELY", [90, 97, 1440, 1441, 5000], 100),
        ("SECONDLY", [3600, 7001, 86399, 86400, 86401], 100),
        ("SECONDLY", [7, 30, 61], 0.2),
    ],
)
def test_rrule_agrees_with_expanding_every_period(frequency, intervals, days):
    random = Random(f"{frequency}{days}")
    for _ in range(25):
        start = datetime(random.choice([1999, 2004, 2020, 2026, 2098]), 12, 1) + 62 * DAY * random.random()
        start = start.replace(microsecond=0)
        rule = random_rule(random, frequency, intervals, narrow_days=0.3 if days > 1 else 0)
        assert_rule(start, rule, random.choice(CHANGES)[0], start.replace(tzinfo=UTC) + days * DAY, random)


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_rrule_agrees_with_expanding_every_period_across_a_change(name, change):
    random = Random(f"{name}{change}")
    kinds = [("DAILY", [1]), ("HOURLY", [1, 2, 5]), ("MINUTELY", [15, 25, 47]), ("SECONDLY", [601, 1800])]
    for frequency, intervals in kinds * 3:
        start = brute_force.shown(change - random.randrange(30_000) * SECOND, load_zone(name))
        rule = random_rule(random, frequency, intervals, narrow_days=0)
        assert_rule(start, rule, name, change + 1.5 * DAY, random)


def test_every_agrees_with_adding_its_interval():
    random = Random(1)
    for name, change in CHANGES:
        seconds = random.randint(1, 100_000)
        expected = [change + (n - 20) * seconds * SECOND for n in range(50)]
        recurrence = {"every": f"PT{seconds}S", "anchor": expected[0].isoformat()}
        assert_fires(recurrence, name, expected, expected[0] - DAY, expected[-1], random)
