from datetime import UTC, datetime, timedelta

import pytest

from scheduler.decisions.delivery.target_limits import TargetLimits, TargetRate, allowance, slowdown_after

NOW = datetime(2027, 1, 5, 9, tzinfo=UTC)
LONG_AGO = NOW - timedelta(days=1)


def after(seconds):
    return NOW + timedelta(seconds=seconds)


@pytest.mark.parametrize(("per_s", "in_a_second"), [(0.1, 1), (1, 1), (2.5, 3), (10, 10), (500, 500)])
def test_a_rate_is_reached_and_no_second_exceeds_it(per_s, in_a_second):
    rate, now, started = TargetRate(), NOW, []
    while now < after(30):
        allowed = allowance(TargetLimits(per_s, None, None), now, leased_at=LONG_AGO, rate=rate, in_flight=0)
        for _ in range(allowed.runs):
            rate.spend(per_s, now.timestamp())
            started.append(now)
        now += timedelta(seconds=allowed.wait_s + 0.01)
    assert 0.95 * 30 * per_s <= len(started) <= 30.2 * per_s + 1
    assert all((b - a).total_seconds() >= 1 for a, b in zip(started, started[in_a_second:], strict=False))


def test_a_new_owner_waits_out_what_the_last_one_may_have_spent():
    allowed = allowance(TargetLimits(0.1, None, None), after(4), leased_at=NOW, rate=TargetRate(), in_flight=0)
    assert (allowed.runs, allowed.wait_s) == (0, 6)


def test_after_a_slowdown_attempts_start_slowly():
    limits = TargetLimits(None, 6, slowdown_after(NOW, 10, "retry_after"))
    allowed = [allowance(limits, after(s), leased_at=NOW, rate=TargetRate(), in_flight=0) for s in range(9, 14)]
    assert [each.runs for each in allowed] == [0, 1, 2, 4, 6]


def test_a_slowdown_lasts_at_most_an_hour_even_if_the_clock_steps_back():
    slowdown = slowdown_after(NOW, 86_400, "retry_after")
    assert [slowdown.applies(after(s)) for s in (-60, 0, 3607, 3608)] == [False, True, True, False]
