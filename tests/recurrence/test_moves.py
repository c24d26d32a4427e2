"""Moves against numpy and against brute force, and edits against a model that remembers every original."""

import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from scheduler.recurrence import load_zone, parse, parse_calendar
from scheduler.recurrence.carry_over import carry_over
from scheduler.recurrence.moves import MovedSeries, MoveRule
from scheduler.recurrence.working_days import WorkingDays

ROLLS = {
    "skip": "nat",
    "next": "following",
    "previous": "preceding",
    "modified_next": "modifiedfollowing",
    "modified_previous": "modifiedpreceding",
}
DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKEND = {"weekly": [{"days": ["sat", "sun"]}]}
FIRST = date(2027, 1, 1)


def moved(recurrence, content, on_excluded="next", offset_days=0, zone="UTC", carried=()):
    days = WorkingDays({"closed": parse_calendar(content)}, load_zone(zone))
    rule = MoveRule(on_excluded, offset_days, to_end_of_gap="cron" in recurrence)
    return MovedSeries(parse(recurrence, zone), days, rule, carried)


def fires(series, after, through):
    """Return each fire that runs, with the originals that land on it."""
    found = {}
    while (after := series.next_after(after)) and after <= through:
        origins = series.origins(int(after.timestamp()))
        assert origins
        if running := [datetime.fromtimestamp(each.original, UTC) for each in origins if not each.excluded_by]:
            found[after] = running
    return found


def utc(text):
    return datetime.fromisoformat(text + "Z")


@pytest.mark.parametrize("on_excluded", ROLLS)
def test_every_roll_and_offset_agrees_with_numpy(on_excluded):
    dice = random.Random(on_excluded)
    for offset in [0, 0, 0, 1, -1, 2, -2, 3, -5, dice.choice([60, -60]), *(dice.randint(-20, 20) for _ in range(3))]:
        closed = dice.sample(DAYS, dice.randint(0, 3))
        holidays = {FIRST + timedelta(days=dice.randint(-200, 500)) for _ in range(dice.choice([0, 20, 100]))}
        start = FIRST + timedelta(days=dice.randint(0, 80))
        holidays |= {start + timedelta(days=n) for n in range(dice.choice([0, 10, 45]))}
        content = {"dates": [day.isoformat() for day in holidays], "weekly": [{"days": closed}] if closed else []}
        step = dice.choice([1, 1, 3, 10])
        series = moved({"every": f"P{step}D", "anchor": "2025-12-01T09:00Z"}, content, on_excluded, offset)

        originals = np.arange("2025-12-01", "2029-01-01", step, dtype="datetime64[D]")
        mask = [day not in closed for day in DAYS]
        landed = np.busday_offset(originals, offset, ROLLS[on_excluded], mask, sorted(holidays))
        expected = {}
        for original, day in zip(originals.tolist(), landed.tolist(), strict=True):
            if day and FIRST <= day < date(2027, 5, 1):
                expected.setdefault(utc(f"{day}T09:00"), []).append(utc(f"{original}T09:00"))
        assert fires(series, utc("2027-01-01T00:00"), utc("2027-05-01T00:00")) == expected, (offset, content)


def brute_force(content, wall, on_excluded, offset, zone):
    """Return the wall time to which one moves, or None. It asks the calendar about each day in turn."""
    calendar = parse_calendar(content)

    def works(when):
        return not calendar.excludes(when.replace(tzinfo=zone), zone)

    def nearest(when, step):
        while not works(when := when + timedelta(days=step)):
            pass
        return when

    if not works(wall):
        if on_excluded == "skip":
            return None
        step = 1 if "next" in on_excluded else -1
        turns = "modified" in on_excluded and nearest(wall, step).month != wall.month
        wall = nearest(wall, -step if turns else step)
    for _ in range(abs(offset)):
        wall = nearest(wall, 1 if offset > 0 else -1)
    return wall


def random_content(dice):
    def time():
        return f"{dice.randint(0, 23):02}:{dice.choice(['00', '30'])}"

    day = FIRST + timedelta(days=dice.randint(20, 40))
    return {
        "dates": [(FIRST + timedelta(days=dice.randint(15, 45))).isoformat() for _ in range(dice.randint(0, 6))],
        "weekly": [{"days": ["sat", "sun"]}, {"days": dice.sample(DAYS, 2), "from": time(), "to": time()}][
            dice.randint(0, 1) : dice.randint(1, 2)
        ],
        "ranges": [{"from": f"{day}T{time()}", "to": f"{day + timedelta(days=2)}T{time()}"}][: dice.randint(0, 1)],
    }


def random_terms(dice):
    return random_content(dice), dice.choice(list(ROLLS)), dice.choice([0, 0, 1, -1, 2, -3])


@pytest.mark.parametrize("seed", range(12))
def test_a_rule_with_several_times_a_day_moves_each_by_the_working_days_of_its_own_time(seed):
    dice, zone = random.Random(seed), load_zone("Asia/Kolkata")
    content, on_excluded, offset = random_terms(dice)
    hours = sorted(dice.sample(range(24), 4))
    series = moved({"cron": f"15,45 {','.join(map(str, hours))} * * *"}, content, on_excluded, offset, zone.key)
    after, through, expected = utc("2027-01-24T07:00"), utc("2027-02-08T00:00"), {}
    for day in range(60):
        for wall in (datetime(2027, 1, 1, h, m) + timedelta(days=day) for h in hours for m in (15, 45)):
            target = brute_force(content, wall, on_excluded, offset, zone)
            if target and after < (fire := target.replace(tzinfo=zone).astimezone(UTC)) <= through:
                expected.setdefault(fire, []).append(wall.replace(tzinfo=zone).astimezone(UTC))
    assert fires(series, after, through) == expected


@pytest.mark.parametrize("seed", range(40))
def test_no_sequence_of_edits_repeats_or_loses_an_original(seed):
    dice, zone = random.Random(seed), load_zone("UTC")
    recurrence = {"cron": dice.choice(["0 9 * * *", "0 6,18 * * *", "0 9 * * 1,6", "0 */5 * * 0-2"])}
    plain, now = parse(recurrence, "UTC"), utc("2027-01-20T00:00")
    originals = [plain.next_after(utc("2027-01-05T00:00"))]
    while originals[-1] < utc("2027-03-10T00:00"):
        originals.append(plain.next_after(originals[-1]))

    def plan(terms):
        walls = {each: brute_force(terms[0], each.replace(tzinfo=None), *terms[1:], zone) for each in originals}
        return {each: (wall.replace(tzinfo=UTC), True) if wall else (each, False) for each, wall in walls.items()}

    terms = random_terms(dice)
    series, awaited = moved(recurrence, *terms), {o: run for o, run in plan(terms).items() if run[0] > now}
    had_no_turn = {each for each in originals if each not in awaited}
    for _ in range(12):
        edited = now + timedelta(hours=dice.choice([0, 3, 9, 24, 50, 81]))
        expected = {}
        for original, (fire, runs) in sorted(awaited.items()):
            if fire <= edited:
                del awaited[original]
                if runs:
                    expected.setdefault(fire, []).append(original)
        assert fires(series, now, edited) == expected

        terms = random_terms(dice)
        carried = carry_over(series, moved(recurrence, *terms), int(now.timestamp()), int(edited.timestamp()))
        series, now = moved(recurrence, *terms, carried=carried), edited
        for original, run in plan(terms).items():
            if run[0] > now and (original in awaited or (original in had_no_turn and original > now)):
                awaited[original] = run
                had_no_turn.discard(original)
            elif original in awaited:
                awaited[original] = awaited[original][0], True


def test_a_new_recurrence_keeps_what_ran_early_and_places_its_other_instants_afresh():
    friday = int(utc("2027-01-08T20:00").timestamp())
    old = moved({"cron": "0 9,17 * * SAT"}, WEEKEND, "previous")
    carried = carry_over(old, moved({"cron": "0 9,12,17 * * SAT"}, {}), friday - 86_400, friday)
    new = moved({"cron": "0 9,12,17 * * SAT"}, {}, carried=carried)
    assert list(fires(new, utc("2027-01-08T20:00"), utc("2027-01-10T00:00"))) == [utc("2027-01-09T12:00")]


SATURDAYS = {"weekly": [{"days": ["sat"]}]}


@pytest.mark.parametrize(
    ("recurrence", "content", "after", "expected"),
    [
        # The same wall time, on the other side of a clock change.
        ({"cron": "0 9 13 3 *"}, WEEKEND, "2027-03-12", ["2027-03-15T13:00"]),
        # Into a gap: cron runs at its end, and the others read the time with the offset before it.
        ({"cron": "30 2 13 3 *"}, SATURDAYS, "2027-03-12", ["2027-03-14T07:00"]),
        ({"cron": "*/20 2 13 3 *"}, SATURDAYS, "2027-03-12", ["2027-03-14T07:00"]),
        ({"at": "2027-03-13T02:30"}, SATURDAYS, "2027-03-12", ["2027-03-14T07:30"]),
        # Out of a gap, it is 02:30 again, and so joins Monday's run.
        ({"cron": "30 2 * * *"}, WEEKEND, "2027-03-12", ["2027-03-12T07:30", "2027-03-15T06:30"]),
        (
            {"rrule": "DTSTART:20270101T023000 RRULE:FREQ=DAILY"},
            WEEKEND,
            "2027-03-12",
            ["2027-03-12T07:30", "2027-03-15T06:30"],
        ),
        # Into a repeat it takes the first pass, and out of one both passes are one run.
        ({"cron": "30 1 6 11 *"}, SATURDAYS, "2027-11-05", ["2027-11-07T05:30"]),
        ({"cron": "*/30 1 7 11 *"}, WEEKEND, "2027-11-05", ["2027-11-08T06:00", "2027-11-08T06:30"]),
    ],
)
def test_a_moved_run_keeps_its_wall_time_by_the_rules_for_clock_changes(recurrence, content, after, expected):
    start = utc(f"{after}T00:00")
    found = fires(moved(recurrence, content, zone="America/New_York"), start, start + timedelta(days=3, hours=20))
    assert list(found) == list(map(utc, expected))


def test_a_rule_for_every_second_is_searched_a_day_at_a_time():
    series = moved({"cron": "* * * * * *"}, WEEKEND, zone="Europe/Berlin")
    assert series.next_after(utc("2027-01-08T22:59:59")) == utc("2027-01-10T23:00:00")
    assert len(list(series.shifts(*series.window(int(utc("2027-01-10T23:00").timestamp()))))) < 10


def test_an_original_with_no_day_within_a_year_stays_where_it_is_and_is_excluded():
    series = moved({"cron": "0 9 1 * *"}, {"ranges": [{"from": "2027-01-01", "to": "2030-01-01"}]})
    fire = series.next_after(utc("2027-01-15T00:00"))
    shift = series.shift_from(int(fire.timestamp()))
    assert (fire, shift.excluded_by, series.finds_no_day(shift)) == (utc("2027-02-01T09:00"), "closed", True)
