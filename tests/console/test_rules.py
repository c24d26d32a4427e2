"""The editor's rules: several in one schedule, monthly days, dialects and zones that a rule names."""

from playwright.sync_api import expect

from tests.console.chromium import TIME_LIMIT

pytestmark = TIME_LIMIT


def test_rules_are_added_and_removed_and_the_others_stay_as_they_were(console):
    kept = [{"every": "P52W", "anchor": "2040-01-01T00:00:00Z"}, {"cron": "0 0 9 ? 1 2#1", "dialect": "quartz"}]
    console.api.schedule("a", recurrence={"any": [{"at": "2040-01-01T09:00"}, *kept]})
    console.enter("schedules/a/edit")
    console.sees("Nothing is changed yet")
    console.press("Remove this rule")
    console.press("Add another rule")
    added = console.page.locator(".rule").last
    added.get_by_label("Cron expression").fill("0 25 * * *")
    console.press("Save changes")
    expect(added).to_contain_text("Bad hour field")

    added.get_by_label("Monthly").check()
    added.get_by_label("Day of the month").select_option("30")
    console.sees("on the 30th day of the month, or on the previous day that exists, at 09:00", ".preview")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    console.sees("P52W; 0 0 9 ? 1 2#1 (quartz); DTSTART")
    *others, monthly = console.api.get("/schedules/a")["recurrence"]["any"]
    assert others == kept and monthly["rrule"].endswith("BYMONTHDAY=30;SKIP=BACKWARD")
    console.press("Edit")
    expect(console.field("Day of the month").last).to_have_value("30")


def test_a_rule_fills_in_its_own_zone_but_not_over_one_that_was_typed(console):
    console.enter("schedules")
    console.press("New schedule")
    console.fill("Name", "a")
    console.field("Dialect").select_option("systemd")
    console.fill("Cron expression", "*-01-01 09:00 Asia/Tokyo")
    console.press("Create schedule")
    console.sees("Created a")
    assert console.api.get("/schedules/a")["zone"] == "Asia/Tokyo"

    console.press("Edit")
    console.fill("Cron expression", "*-01-01 09:00 Asia/Dubai")
    expect(console.field("Time zone")).to_have_value("Asia/Dubai")
    console.fill("Time zone", "Europe/Oslo")
    console.sees("Asia/Dubai, but the schedule's zone is Europe/Oslo", ".preview")
