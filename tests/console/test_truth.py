"""What a screen says is so."""

from datetime import UTC, datetime, timedelta

import psycopg
from playwright.sync_api import expect

from tests.support.processes import TOKEN
from tests.support.waiting import wait_until


def test_a_change_whose_answer_was_lost_says_so_and_is_repeated_safely(console, receiver):
    def repeat(button, method, ending):
        console.lose_answer(method, ending)
        console.page.get_by_role("button", name=button, exact=True).click()
        console.sees("It may have gone through")
        console.press(button)

    console.enter("targets")
    console.press("New target")
    console.fill("Name", "hook")
    console.fill("Endpoint", f"http://127.0.0.1:{receiver.port}/")
    repeat("Create target", "PUT", "/targets/hook")
    console.take_secret()
    console.press("Rotate secret")
    repeat("Rotate", "POST", "/rotate")
    receiver.secret = console.take_secret()
    verified = console.api.post("/targets/hook/verify")
    assert (verified["verification_state"], len(verified["previous_secrets_until"])) == ("verified", 1)

    console.visit("new-schedule")
    console.fill("Name", "report")
    repeat("Create schedule", "PUT", "/schedules/report")
    console.sees("Created report")
    console.press("Delete")
    repeat("Delete schedule", "DELETE", "/schedules/report")
    console.sees("No schedules yet")

    console.visit("calendars")
    console.press("New calendar")
    console.fill("Name", "closed")
    repeat("Save calendar", "PUT", "/calendars/closed")
    console.sees("probably because your earlier one went through")


def test_the_editor_previews_what_will_really_run(console):
    console.api.schedule("once", recurrence={"every": "PT1S"}, max_runs=1)
    wait_until(lambda: console.api.get("/schedules/once")["finished"])
    console.enter("schedules/once/edit")
    console.sees("Nothing more runs", ".preview")
    expect(console.page.locator(".instants")).to_have_count(0)
    console.fill("Every", "PT1H")
    console.page.get_by_text("Bounds, jitter and calendars").click()
    console.fill("Most runs", "3")
    expect(console.page.locator(".instants tbody tr")).to_have_count(2)


def test_a_blocked_tenant_is_told_why_and_offered_nothing_that_would_be_refused(console):
    console.api.schedule("report")
    console.api.put("/entitlement", {"enabled": False})
    console.enter("schedules/report")
    console.sees("Nothing runs: this tenant is not entitled")
    console.sees_state("Blocked")
    console.sees("while the tenant is blocked", ".tiles")
    expect(console.page.locator(".page-header .button:visible")).to_have_text(["Pause", "Edit", "Delete"])


def test_an_offboarded_tenant_is_not_called_suspended(console):
    console.api.put("/status", {"status": "deleted"})
    console.sign_in(TOKEN, f"t/{console.tenant}/audit")
    console.sees("Nothing runs: the platform has deleted this tenant")


def test_a_repair_shows_a_lifted_limit_and_can_return_to_the_tenants_own(console):
    console.api.put("", {"quota_triggers": 4})
    console.api.put("/entitlement", {"enabled": True, "limits": {"quota_triggers": None, "quota_inflight": None}})
    console.sign_in(TOKEN, f"t/{console.tenant}/settings")
    console.press("Repair")
    expect(console.field("Most schedules")).to_have_attribute("placeholder", "No limit")
    console.field("No limit").first.uncheck()
    expect(console.field("Most schedules")).to_have_attribute("placeholder", "The tenant's own")
    console.confirm("Save")
    console.sees("0 of 4")
    assert console.api.get()["entitlement"]["limits"] == {"quota_inflight": None}


def test_a_lag_that_nobody_reports_any_more_is_unknown(console, service):
    with psycopg.connect(service.settings["DUECOURSE_DATABASE_URL"]) as conn:
        conn.execute(
            "INSERT INTO projection_progress (consumer_group, checked_at) VALUES ('a', now() - interval '1 min')"
        )
    console.sign_in(TOKEN, "overview")
    expect(console.page.locator(".tile.bad", has_text="Consumer lag")).to_contain_text("Unknown")


def test_failures_and_waits_show_where_one_looks_for_them(console, receiver):
    console.api.target("hook", receiver)
    receiver.secret = None
    anchor = datetime.now(UTC) - timedelta(days=3, hours=4)
    console.api.schedule(
        "often", recurrence={"every": "PT8H", "anchor": anchor.isoformat()}, target="hook", attempt_budget=1
    )
    console.enter("schedules/often/backfills")
    console.press("Backfill…")
    console.confirm("Start backfill")
    console.press("3 runs failed")
    expect(console.page.locator("tbody .badge")).to_have_text(["Failed"] * 3)
    console.visit("targets/hook")
    console.sees_state("Failing")

    console.api.post("/targets/hook/hold")
    console.visit(f"runs/{console.api.run_until('often', 'pending')}")
    console.sees("Its target hook is held")


def test_a_one_off_that_fell_in_a_pause_did_not_run(console):
    at = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    console.api.post("/apply", {"schedules": [{"name": "once", "recurrence": {"at": at.isoformat()}, "paused": True}]})
    console.enter("schedules/once")
    console.sees("It did not run at")
    console.api.post("/schedules/once/resume")
    console.sees_state("Did not run")
    console.sees("press Run now")


def test_a_deleted_schedule_opens_as_itself_when_its_name_is_in_use_again(console):
    console.api.schedule("report", description="the first")
    console.api.post("/schedules/report/run")
    console.api.text("DELETE", "/schedules/report")
    console.api.schedule("report", description="the second")
    run_id = console.api.post("/schedules/report/run")["id"]
    console.enter("schedules?state=deleted")
    console.press("report")
    console.sees_state("Deleted")
    console.press("Definition")
    console.sees("the first", "[data-key=Definition]")
    expect(console.page.get_by_role("button", name="Delete")).to_have_count(0)
    console.visit(f"runs/{run_id}")
    console.page.locator(".trail a").last.click()
    console.sees("the second")
    assert console.page.url.endswith("/schedules/report")
