"""The user can tell which time, which place in a list and which field is meant."""

from playwright.sync_api import expect

from tests.console.rig import YEARLY
from tests.support.processes import TOKEN


def test_a_schedules_times_are_in_its_zone_and_a_date_is_its_whole_day(console):
    console.api.schedule("report", recurrence={"cron": "0 9 * * *"}, zone="America/New_York")
    console.enter("schedules/report/edit")
    console.page.get_by_text("Bounds, jitter and calendars").click()
    console.fill("Starts", "2040-03-11 2:30")
    console.sees("Starts is a time that clocks skip in America/New_York", ".preview")
    console.fill("Starts", "2040-03-11")
    console.fill("Ends", "2040-03-11")
    console.press("Save changes")
    console.sees("2040-03-11 09:00:00 America/New_York", ".tiles")
    saved = console.api.get("/schedules/report")
    assert (saved["starts_at"][:19], saved["ends_at"][:19]) == ("2040-03-11T05:00:00", "2040-03-12T03:59:59")


def test_a_filter_that_cannot_be_read_says_so_and_the_others_still_apply(console):
    console.enter("dead-letters")
    console.fill("Since", "last week")
    console.fill("Until", "2020-06-01")
    console.fill("Target", "hook")
    console.sees("Since must be a date")
    console.page.wait_for_url("**target=hook&until=2020-06-01T21%3A59%3A59.000Z")
    console.press("Redrive in bulk…")
    expect(console.field("Target")).to_have_value("hook")
    expect(console.field("Since")).to_have_value("last week")
    console.sees("Since", "dialog .outlook")


def test_a_list_is_found_as_it_was_left(console):
    console.api.post("/apply", {"schedules": [{"name": f"job-{n:03}", "recurrence": YEARLY} for n in range(150)]})
    console.enter("schedules?q=job")
    for first in ("job-050", "job-100"):
        console.press("Next")
        console.sees(first, ".table")
    console.page.get_by_role("link", name="job-140").scroll_into_view_if_needed()
    position = console.page.evaluate("scrollY")
    console.press("job-140")
    console.sees("job-140", "h1")
    console.page.go_back()
    console.sees("Previous", ".pager")
    assert console.page.evaluate("scrollY") == position > 0

    console.press("job-140")
    console.press("Delete")
    console.confirm("Delete schedule")
    console.sees("Previous", ".pager")
    expect(console.field("Search")).to_have_value("job")
    expect(console.page.get_by_role("link", name="job-141")).to_be_in_viewport()


def test_a_fault_names_its_field_by_its_label_and_a_deleted_tenant_is_left_behind(console):
    console.api.put("", {"quota_triggers": 0})
    for other in ("-a", "-b"):  # With only one other tenant, the start is that tenant's page.
        console.api.put(other, {})
    console.sign_in(TOKEN, f"t/{console.tenant}/new-schedule")
    console.fill("Name", "first")
    console.sees("The tenant's quota allows 0 schedules", ".preview")
    console.fill("Name", "")
    console.visit("settings")
    console.press("Edit")
    console.fill("Admin emails", "ada@example.com\nbob")
    console.press("Save")
    console.sees("Admin emails, entry 2: must be an email address")
    console.press("Cancel")

    console.press("Delete")
    console.fill("Type its id to confirm", console.tenant)
    console.confirm("Delete tenant")
    console.sees("Tenants", "h1")
    console.page.go_back()
    console.sees("Not found", "h1")
    console.press("Go to the start")
    console.sees("Tenants", "h1")
