from datetime import UTC, datetime

import pytest

from scheduler.decisions.scheduling.anchors import with_anchors
from scheduler.decisions.spec import DamagedRule, rule_from_json
from scheduler.recurrence import parse, zone_for
from schemas.errors import InvalidInput

NOW = datetime(2027, 1, 1, tzinfo=UTC)
OLD, OLDER, NEW = "2026-01-01T00:00:00Z", "2025-01-01T00:00:00Z", "2027-01-01T00:00:00Z"


def test_each_instant_of_any_member_fires_once():
    members = [
        {"cron": "0 9 * * *"},
        {"rrule": "DTSTART:20270101T090000 RRULE:FREQ=HOURLY;INTERVAL=12;COUNT=3"},
        {"every": "PT30H", "anchor": "2027-01-01T02:00:00Z"},
        {"at": "2027-01-02T12:00"},
        {"at": "2020-01-01T00:00"},
    ]
    series, fire, fires = parse({"any": members}, "Europe/Paris"), NOW, []
    while len(fires) < 7:
        fires.append(f"{(fire := series.next_after(fire)):%d %H}")
    assert fires == ["01 02", "01 08", "01 20", "02 08", "02 11", "03 08", "03 14"]
    assert series.only_instant is None


def test_the_description_names_every_rule_and_the_zone_once():
    series = parse({"any": [{"cron": "0 9 * * MON"}, {"at": "2027-06-01T12:00"}]}, "Europe/Paris")
    assert series.describe() == "At 09:00, on Monday; and once, on 1 June 2027 at 12:00 (Europe/Paris)"


def test_a_clock_change_is_noted_only_for_the_member_that_it_affects():
    series = parse({"any": [{"cron": "30 2 * * *"}, {"every": "PT1H", "anchor": OLD}]}, "America/New_York")
    made_up = datetime(2027, 3, 14, 7, tzinfo=UTC)
    assert series.makes_up_for_gap(made_up) and "02:30 does not exist" in series.clock_note(made_up)
    assert series.clock_note(datetime(2027, 11, 7, 6, tzinfo=UTC)) is None


def test_a_zone_in_one_member_serves_for_all():
    assert zone_for({"any": [{"every": "PT5M"}, {"cron": "TZ=Asia/Tokyo @daily"}]}) == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("recurrence", "fields"),
    [
        ({"any": []}, ["recurrence.any"]),
        ({"any": "@daily"}, ["recurrence.any"]),
        ({"any": [{"cron": "@daily"}] * 21}, ["recurrence.any"]),
        ({"any": [{"rrule": "DTSTART:20270101" + " RRULE:FREQ=DAILY" * 11}] * 2}, ["recurrence.any"]),
        ({"any": [{"rrule": "x" * 40_000}] * 2}, ["recurrence.any"]),
        ({"any": [{"cron": "@daily"}], "cron": "@daily"}, ["recurrence"]),
        ({"any": [{"any": [{"cron": "@daily"}]}, None, {}]}, [f"recurrence.any[{n}]" for n in range(3)]),
        (
            {"any": [{"cron": "0 0 30 2 *"}, {"cron": "@daily"}, {"at": "x"}]},
            ["recurrence.any[0].cron", "recurrence.any[2].at"],
        ),
        ({"any": [{"cron": "TZ=Asia/Tokyo @daily"}, {"cron": "TZ=Asia/Dubai @daily"}]}, ["recurrence.any[1].cron"]),
    ],
)
def test_a_refusal_names_each_bad_member(recurrence, fields):
    with pytest.raises(InvalidInput) as refusal:
        parse(recurrence)
    assert [field for field, _ in refusal.value.faults] == fields


def test_rules_that_together_would_fill_the_cache_are_refused():
    positions = ",".join(map(str, range(1, 367)))
    rule = {"rrule": f"DTSTART:20270101T000000 RRULE:FREQ=YEARLY;BYDAY=MO;BYSETPOS={positions}"}
    with pytest.raises(InvalidInput, match="8 MB"):
        parse({"any": [rule] * 6})


@pytest.mark.parametrize(
    ("intervals", "anchors"),
    [
        (["PT7M", "PT5M"], [OLDER, OLD]),
        (["PT1M", "PT5M", "PT7M"], [NEW, OLD, OLDER]),
        (["PT7M"], [OLDER]),
        (["PT5M", "PT8M"], [OLD, OLDER]),
        (["PT5M", "PT5M", "PT7M"], [OLD, NEW, OLDER]),
    ],
)
def test_an_interval_keeps_its_anchor_when_members_are_added_dropped_reordered_or_edited(intervals, anchors):
    stored = rule_from_json({"any": [{"every": "PT5M", "anchor": OLD}, {"every": "PT7M", "anchor": OLDER}]})
    edit = {"any": [{"every": interval} for interval in intervals]}
    saved = with_anchors(edit, NOW, stored.members)
    assert [member["anchor"] for member in saved["any"]] == anchors
    assert with_anchors(edit, NOW.replace(year=2028), rule_from_json(saved).members) == saved


def test_a_stored_any_with_a_damaged_member_does_not_run_without_it():
    assert isinstance(rule_from_json({"any": [{"cron": "@daily"}, {"cron": 1}]}), DamagedRule)
