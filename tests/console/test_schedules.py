"""A tenant's main journeys."""

import json
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.console.chromium import TIME_LIMIT
from tests.console.rig import YEARLY
from tests.support.waiting import wait_until

pytestmark = TIME_LIMIT

EXACT_PAYLOAD = '{"id":123456789012345678901234567890,"2":9007199254740993,"1":0.10000000000000000001,"f":1.0}'


def test_a_new_schedule_is_previewed_with_its_clock_change_and_then_runs(console):
    console.enter("schedules")
    console.sees("No schedules yet")
    console.press("New schedule")
    console.fill("Cron expression", "61 * * * *")
    console.sees("61", ".preview .notice")
    console.fill("Cron expression", "30 2 * * *")
    console.fill("Time zone", "America/New_York")
    console.sees("Clock change", ".preview")
    console.fill("Look ahead from another time", "2031-03-07T12:00")
    flagged = console.page.locator(".instants .flagged").first
    expect(flagged).to_contain_text("Sun 9 Mar 2031, 03:00")
    expect(flagged).to_contain_text("Sun 9 Mar 2031, 07:00")

    console.fill("Cron expression", "* * * * * *")
    console.press("Create schedule")
    expect(console.field("Name")).to_be_focused()
    console.sees("Name is required")
    console.fill("Name", "pulse")
    console.press("Create schedule")
    console.sees("Succeeded", ".table")
    expect(console.page.locator(".plot .bar.good").first).to_be_visible()

    console.press("Pause")
    console.fill("Reason", "enough")
    console.confirm("Pause schedule")
    console.sees(": enough")
    console.fill("What happened at…?", console.api.get("/runs?state=succeeded")["items"][0]["scheduled_at"])
    console.press("Explain")
    console.sees("and succeeded", ".explanation")
    console.press("Resume")
    console.confirm("Resume schedule")
    console.sees_state("Live")
    console.press("Delete")
    console.confirm("Delete schedule")
    console.sees("No schedules yet")
    console.visit("schedules/pulse")
    console.sees("This schedule was deleted")
    console.sees("Succeeded", ".table")


def test_an_edit_shows_its_instants_and_leaves_untouched_fields_exactly_as_they_were(console):
    terms = {
        "recurrence": YEARLY,
        "description": "  two\r\nlines ",
        "labels": {" payload": "a\nb", "payload": "x=y"},
        "ends_at": "2099-10-25T00:30:00.123Z",
        "backoff_s": 0.25,
        "disable_after_s": None,
    }
    before = console.api.put("/schedules/report", json.dumps(terms)[:-1] + f', "payload": {EXACT_PAYLOAD}}}')
    console.enter("schedules/report/edit")
    console.sees("Nothing is changed yet")
    console.fill("Cron expression", "0 10 1 1 *")
    console.sees("10:00 UTC", ".added")
    console.sees("09:00 UTC", ".removed")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    after = console.api.get("/schedules/report")
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"recurrence", "summary", "version", "next_run_at", "updated_at"}

    console.press("Edit")
    console.fill("Payload", console.field("Payload").input_value().replace('"f"', '"g"'))
    console.press("Save changes")
    console.sees("Version 3 is in force")
    edited_payload = EXACT_PAYLOAD.replace('"f"', '"g"')
    assert edited_payload in console.api.text("GET", "/schedules/report")
    console.press("Versions")
    expect(console.page.locator("del")).to_have_text(['"f": 1.0', "cron: 0 9 1 1 *"])
    expect(console.page.locator("ins")).to_have_text(['"g": 1.0', "cron: 0 10 1 1 *"])

    console.press("Duplicate")
    console.fill("Name", "report")
    console.press("Create schedule")
    console.sees("The name is taken")
    console.fill("Name", "copy")
    console.press("Create schedule")
    console.sees("Created copy")
    assert edited_payload in console.api.text("GET", "/schedules/copy")
    copy = console.api.get("/schedules/copy")
    assert {name: copy[name] for name in terms} == {name: after[name] for name in terms}


def test_an_edit_is_neither_lost_by_a_stray_click_nor_saved_over_someone_elses(console):
    console.api.schedule("report")
    console.enter("schedules/report/edit")
    console.fill("Description", "mine")
    console.press("Add label")
    console.page.get_by_role("group", name="Labels").get_by_label("Key").fill("owner")
    console.fill("Value", "zoe")
    with console.page.expect_event("dialog") as asked:
        console.page.once("dialog", lambda dialog: dialog.dismiss())
        console.press("Cancel")
    assert "lose your changes" in asked.value.message

    console.api.schedule("report", jitter_s=7, zone="Asia/Tokyo", labels={"team": "data"})
    console.press("Save changes")
    console.sees("Someone else changed this schedule")
    expect(console.page.locator("ins")).to_have_text(["Asia/Tokyo", "team=data", "7 s"])
    console.sees("Asia/Tokyo", ".instants")
    assert console.api.get("/schedules/report")["description"] is None
    console.press("Save my changes on top")
    console.sees("Version 3 is in force")
    saved = console.api.get("/schedules/report")
    assert (saved["description"], saved["jitter_s"]) == ("mine", 7)
    assert saved["labels"] == {"team": "data", "owner": "zoe"}


def test_a_broken_endpoint_is_explained_and_its_runs_are_redriven(console, receiver, deliveries):
    console.enter("targets")
    console.press("New target")
    console.fill("Name", "hook")
    console.fill("Endpoint", f"http://127.0.0.1:{receiver.port}/")
    console.confirm("Create target")
    secret = console.take_secret()
    console.press("Verify")
    console.sees("Verification failed")
    receiver.secret = secret
    console.press("Verify")
    console.sees_state("Verified")
    assert secret not in console.page.content()

    receiver.secret = None
    console.api.schedule("invoice", target="hook", attempt_budget=2, backoff_s=0)
    console.api.run_until("invoice", "failed")
    console.visit("schedules/invoice")
    console.press("Run now")
    console.confirm("Start run")
    console.sees("Failed: attempts exhausted")
    expect(console.page.locator(".step")).to_contain_text(["HTTP 503", "HTTP 503"])

    receiver.secret = secret
    console.press("Redrive")
    console.sees_state("Succeeded")
    console.visit("dead-letters")
    console.sees("Attempts exhausted", ".table")
    console.press("Redrive in bulk…")
    console.sees("1 run would be redriven")
    console.confirm("Redrive them")
    console.sees("No dead letters")
    wait_until(lambda: len(deliveries) == 2)


def test_a_held_run_can_be_cancelled_and_a_working_one_reported(console, receiver):
    console.api.target("hook", receiver)
    console.api.schedule("job", target="hook", completion="reported")
    console.enter("targets/hook")
    console.press("Rotate secret")
    console.confirm("Rotate")
    receiver.secret = console.take_secret()
    console.press("Hold")
    console.sees_state("Held")
    console.visit(f"runs/{console.api.run_until('job', 'pending')}")
    console.press("Cancel run")
    console.confirm("Cancel the run")
    console.sees("Someone cancelled it")

    console.visit("targets/hook")
    console.press("Release")
    console.sees("Hold", ".page-header .actions")
    console.visit(f"runs/{console.api.run_until('job', 'running')}")
    console.press("Send heartbeat")
    console.sees("It now has until")
    console.press("Report outcome")
    console.field("Failed").check()
    console.fill("Cause", "disk full")
    console.confirm("Report")
    console.sees("disk full")
    console.visit("runs")
    console.field("State").select_option("cancelled")
    expect(console.page.locator("tbody .badge")).to_have_text(["Cancelled"])


def test_a_backfill_is_estimated_followed_and_cancelled(console):
    anchor = datetime.now(UTC) - timedelta(days=3, hours=4)
    console.api.schedule("often", recurrence={"every": "PT8H", "anchor": anchor.isoformat()})
    console.enter("schedules/often/backfills")
    console.press("Backfill…")
    console.sees("3 instants would run")
    console.confirm("Start backfill")
    console.sees("3 runs made")

    console.api.put("", {"quota_dispatch_per_s": 1})
    console.api.schedule("dense", recurrence={"cron": "*/10 * * * * *"})
    console.visit("schedules/dense/backfills")
    console.press("Backfill…")
    console.confirm("Start backfill")
    console.press("Cancel backfill")
    console.sees("Cancelled", ".table")


def test_a_document_is_checked_before_it_is_applied(console):
    console.api.schedule("old", labels={"team": "data"})
    console.enter("apply")
    console.fill("Document", json.dumps([{"name": "a"}, {"name": "b", "recurrence": YEARLY, "zone": "Mars"}]))
    console.press("Check")
    console.sees("schedules[1].zone")
    item = f'{{"name": "new", "recurrence": {json.dumps(YEARLY)}, "payload": {EXACT_PAYLOAD}}}'
    document = f'\ufeff{{"schedules": [{item}],\r\n"prune": {{"team": "data"}}}}'
    console.field("Or open a file").set_input_files({"name": "s.json", "mimeType": "", "buffer": document.encode()})
    console.sees("Check the document")
    console.press("Check")
    console.sees("Nothing is saved yet")
    assert [schedule["name"] for schedule in console.api.get("/schedules")["items"]] == ["old"]
    console.press("Apply 2 changes")
    console.sees("Applied 2 changes")
    assert [schedule["name"] for schedule in console.api.get("/schedules")["items"]] == ["new"]
    assert EXACT_PAYLOAD in console.api.text("GET", "/schedules/new")


def test_a_calendar_is_written_and_then_removes_instants_from_a_preview(console):
    console.enter("calendars")
    console.press("New calendar")
    console.fill("Name", "weekends")
    console.fill("Dates", "2031-12-25")
    console.press("Add window")
    console.field("Sat").check()
    console.confirm("Save calendar")
    console.press("Edit weekends")
    console.sees("Save calendar")
    console.field("Sun").check()
    console.confirm("Save calendar")
    console.sees("Sat, Sun 00:00 to 24:00")
    assert console.api.get("/calendars/weekends")["dates"] == ["2031-12-25"]

    console.visit("new-schedule")
    console.page.get_by_text("Bounds, jitter and calendars").click()
    console.field("weekends").check()
    console.sees("Sat ", ".excluded")


def test_a_list_is_paged_searched_and_bookmarked_and_refreshes_in_place(console):
    items = [{"name": f"job-{n:03}", "recurrence": YEARLY, "labels": {"odd": str(n % 2)}} for n in range(70)]
    console.api.post("/apply", {"schedules": items})
    console.enter("schedules")
    page, names = console.page, console.page.locator("td.lead a")
    link = page.get_by_role("link", name="job-040")
    link.focus()
    scrolled = page.evaluate("scrollY")
    console.api.post("/schedules/job-040/pause")
    console.api.text("DELETE", "/schedules/job-045")
    console.sees("job-050")
    console.sees("Paused", "tbody")
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0

    console.press("Next")
    expect(names.first).to_have_text("job-051")
    page.keyboard.press("/")
    page.keyboard.type("JOB-01")
    expect(names).to_have_count(10)
    console.fill("Labels", "odd=1")
    expect(names).to_have_count(5)
    page.reload()
    expect(names).to_have_text(["job-011", "job-013", "job-015", "job-017", "job-019"])

    page.context.set_offline(True)
    console.sees("This may be out of date")
    expect(names).to_have_count(5)
    page.context.set_offline(False)
    console.fill("Search", "no such thing")
    console.press("Clear filters")
    expect(names).to_have_count(50)
