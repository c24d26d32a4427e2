"""Long evaluations can be paused and stopped, repeated questions are cheap, and no tenant flushes another's cache."""

import asyncio
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from itertools import count

import pytest

from scheduler.pacing import Pacer
from scheduler.recurrence import fair_cache, parse, parse_calendar
from scheduler.recurrence.effort import METER
from scheduler.recurrence.fair_cache import FairCache
from tests.support.costly import counted_rule, full_calendar, rule_behind_exdates

NOW = datetime(2027, 1, 5, tzinfo=UTC)
_numbers = count()


class Calls:
    """Counts function calls, in all and between two checkpoints. Each has a tenant of its own, and so a cold cache."""

    def __init__(self):
        self.tenant_id = f"tenant-{next(_numbers)}"
        self.total = self.longest_stretch = self._at_last_check = 0

    def note(self, _frame, event, _argument):
        self.total += event in ("call", "c_call")

    def check(self):
        self.longest_stretch = max(self.longest_stretch, self.total - self._at_last_check)
        self._at_last_check = self.total


@contextmanager
def counting():
    calls = Calls()
    token = METER.set(calls)
    sys.setprofile(calls.note)
    try:
        yield calls
    finally:
        sys.setprofile(None)
        METER.reset(token)
        calls.check()


def test_a_count_from_the_year_one_is_spent_by_the_year_and_not_by_the_day():
    with counting() as calls:
        fire = parse({"rrule": counted_rule()}, "UTC").next_after(NOW)
    assert fire == datetime(2027, 1, 10, 11, 34, 40, tzinfo=UTC)
    assert calls.total < 150_000


@pytest.mark.parametrize(
    ("rule", "last"),
    [
        (counted_rule(), "2201-11-17T10:34:44Z"),
        ("DTSTART:00010105T000000 RRULE:FREQ=SECONDLY;INTERVAL=86399;BYMONTH=1;COUNT=99961", "3225-01-20T08:53:49Z"),
        (
            "DTSTART:00010105T000000 RRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE;BYSETPOS=1,2,3,-1;COUNT=99961",
            "2083-07-28T00:00:00Z",
        ),
        (
            "DTSTART:19000105T000000 RRULE:FREQ=MINUTELY;INTERVAL=7;BYHOUR=3;BYSECOND=1,2;COUNT=99961",
            "1915-12-24T03:02:01Z",
        ),
    ],
)
def test_a_long_count_ends_where_counting_day_by_day_ends_it(rule, last):
    end = parse({"rrule": rule}, "UTC").last_before(datetime(9000, 1, 1, tzinfo=UTC), floor=NOW.replace(year=1000))
    assert end == datetime.fromisoformat(last)


def test_a_long_run_of_exdates_is_walked_once():
    with counting() as first:
        series = parse({"rrule": rule_behind_exdates(date(2027, 1, 4))}, "UTC")
        assert series.next_after(NOW) == NOW + timedelta(7000)
    with counting() as again:
        assert series.last_before(NOW + timedelta(20), floor=NOW - timedelta(30)) == NOW - timedelta(seconds=1)
    assert again.total < first.total / 50


@pytest.mark.parametrize(
    "recurrence",
    [
        {"rrule": counted_rule()},
        {"rrule": rule_behind_exdates(date(2027, 1, 4))},
        {"rrule": "DTSTART:20260105T000000 RRULE:FREQ=DAILY;INTERVAL=4000000"},
        {"rrule": "DTSTART:19000105T000000 RRULE:FREQ=SECONDLY;INTERVAL=86399;BYMONTH=1,2,3;COUNT=99961"},
        {"rrule": "DTSTART:00010105T000000 RRULE:FREQ=WEEKLY;INTERVAL=5;BYDAY=MO,TU,WE;BYSETPOS=1,-1;COUNT=99961"},
        {"cron": "*/7 2 * 3 SUN#2"},
    ],
    ids=range(6),
)
def test_a_costly_rule_is_never_far_from_a_checkpoint(recurrence):
    with counting() as calls:
        parse(recurrence, "America/New_York").next_after(NOW + timedelta(1))
    assert calls.total > 50_000
    assert calls.longest_stretch < 25_000


def test_a_full_calendar_is_parsed_between_checkpoints_into_under_60_kb():
    content = full_calendar()
    with counting() as calls:
        calendar = parse_calendar(content)
    assert calls.longest_stretch < 25_000
    assert calendar.footprint < 60_000


async def test_the_loop_turns_during_a_paced_evaluation_and_a_cancelled_one_leaves_the_rule_usable(monkeypatch):
    readings = count()
    monkeypatch.setattr("time.thread_time", lambda: next(readings) / 10_000)
    pacer, rule = Pacer("paced"), {"rrule": rule_behind_exdates(date(2027, 1, 4))}
    task = asyncio.create_task(pacer.run(lambda: parse(rule, "UTC").next_after(NOW)))
    while pacer.spent_s < 0.05:
        await asyncio.sleep(0.001)
    assert not task.done()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    monkeypatch.undo()
    assert await Pacer("paced").run(lambda: parse(rule, "UTC").next_after(NOW)) == NOW + timedelta(7000)


def test_one_tenants_heavy_rules_do_not_flush_anothers():
    rule = {"rrule": counted_rule()}
    with counting() as quiet:
        kept = parse(rule, "UTC")
    with counting():
        for number in range(60):
            parse({"rrule": f"DTSTART:20270101T000000 RRULE:FREQ=DAILY;INTERVAL={4_000_000 + number}"}, "UTC")
    token = METER.set(quiet)
    assert parse(rule, "UTC") is kept
    METER.reset(token)


def test_a_full_cache_takes_from_its_largest_holder_and_from_idle_ones(monkeypatch):
    cache = FairCache(1000, len)
    cache.put("small", "a", "x" * 100)
    for number in range(100):
        cache.put("large", number, "x" * 50)
    assert cache.get("small", "a") and cache.get("large", 99) and not cache.get("large", 0)
    assert 900 <= cache.size <= 1000

    monkeypatch.setattr(fair_cache.time, "monotonic", lambda: 1e12)
    cache.put("new", "a", "x" * 200)
    assert cache.get("small", "a") is None
