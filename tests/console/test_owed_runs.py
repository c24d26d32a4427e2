"""Pauses, dead letters and warnings: what the console says about runs that are owed, and offers for them."""

import json

from playwright.sync_api import expect

from tests.console.chromium import TIME_LIMIT
from tests.support.scenes import YEARLY, deferred_one_off, end_deferral, held_run, moved_east, soon, unverified_run
from tests.support.waiting import wait_until

pytestmark = TIME_LIMIT

DAY_S = 86_400


def test_a_resume_offers_what_the_pause_left_out_or_catches_up(console):
    call = console.api.call
    held_run(call, "a")
    console.enter("schedules/a")
    console.press("Pause")
    console.confirm("Pause schedule")
    console.sees("The pause cancelled 1 waiting run.")
    instant = soon()
    call("PATCH", "/schedules/a", {"recurrence": {"every": "PT1H", "anchor": instant}})
    wait_until(lambda: "did not run" in call("GET", f"/schedules/a/explain?at={instant}")["summary"])

    console.press("Resume")
    console.confirm("Resume schedule")
    console.sees("Passed over 1 instant")
    console.press("Backfill the pause…")
    console.sees("1 instant would run")
    console.confirm("Start backfill")
    console.press("Redrive cancelled runs…")
    console.sees("1 run would be redriven")
    console.confirm("Redrive them")
    wait_until(lambda: len(call("GET", "/runs?state=pending")["items"]) == 2)

    call("POST", "/schedules/a/pause", {})
    console.press("Resume")
    console.field("Catch up").check()
    console.confirm("Resume schedule")
    console.sees("Queued 2 cancelled runs again.")


def test_dead_letters_without_attempts_are_explained_refused_dismissed_and_redriven(console):
    call = console.api.call
    unverified_run(call, "a")
    console.enter("schedules/a")
    instant = deferred_one_off(call, "once")
    console.visit("schedules/once")
    console.fill("What happened at…?", instant)
    console.press("Explain")
    console.sees("Deferred", ".explanation .badge.warn")
    missed = end_deferral(call, "once")

    console.visit(f"runs/{missed}")
    console.sees("the one-off was missed")
    console.sees_state("Dead letter")
    console.press("Dismiss")
    console.confirm("Dismiss it")
    console.sees_state("Dismissed")
    expect(console.page.locator(".page-header button")).to_have_text(["Redrive"])
    console.press("Redrive")
    console.sees_state("Succeeded")

    unverified_run(call, "b")
    console.visit("dead-letters")
    console.sees("its target was not verified", ".table")
    console.press("Redrive in bulk…")
    console.sees("1 run would be refused: the target b is not verified")
    console.confirm("Redrive them")
    console.sees("Refused 1 run: the target", "#toasts")
    console.fill("Schedule", "bb")
    console.sees("Nothing matches")
    console.fill("Schedule", "b")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.press("Dismiss in bulk…")
    console.sees("1 dead letter would be dismissed")
    console.fill("Reason", "retired")
    console.confirm("Dismiss them")
    assert [run["schedule_name"] for run in call("GET", "/dead-letters")["items"]] == ["a"]
    assert call("GET", "/audit")["items"][0]["detail"]["reason"] == "retired"


def test_an_empty_horizon_follows_the_policy_and_a_stored_one_stays(console):
    def save(name, policy, horizon=None, button="Save changes"):
        console.page.locator("summary", has_text="Missed instants").click()
        console.field("Missed instants").select_option(policy)
        if horizon is not None:
            console.fill("Catch-up horizon", horizon)
        console.press(button)
        console.sees("Delivers to")
        return console.api.get(f"/schedules/{name}")["catchup_horizon_s"]

    console.enter("new-schedule")
    console.fill("Name", "a")
    assert save("a", "all", button="Create schedule") == DAY_S
    edits = [("latest", None, 30 * DAY_S), ("all", "7200", 7200), ("skip", None, 7200), ("latest", "", 30 * DAY_S)]
    for policy, typed, stored in edits:
        console.press("Edit")
        assert save("a", policy, typed) == stored
    console.press("Duplicate")
    console.fill("Name", "b")
    assert save("b", "all", button="Create schedule") == DAY_S


def test_a_write_that_repeats_or_drops_a_run_warns_before_and_after(console):
    once = {"recurrence": {"at": soon()}}
    console.api.put("/schedules/once", once)
    console.api.put("/schedules/a", moved_east()[0])
    console.enter("schedules/a/edit")
    console.fill("Time zone", "Asia/Tokyo")
    console.sees("drops a run", ".preview")
    console.press("Save changes")
    console.sees("drops a run", "dialog")
    assert console.api.get("/schedules/a")["zone"] == "UTC"
    console.confirm("Save anyway")
    console.sees("Delivers to")
    console.sees("drops a run")

    console.api.schedule("hourly", recurrence={"cron": "@hourly"})
    console.visit("schedules/hourly/backfills")
    console.press("Backfill…")
    console.sees("before the schedule was created", "dialog")
    console.confirm("Start backfill")
    console.sees("before the schedule was created")

    wait_until(lambda: console.api.get("/schedules/once/runs?state=succeeded")["items"])
    console.api.text("DELETE", "/schedules/once")
    console.visit("new-schedule")
    console.fill("Name", "once")
    console.field("Once").check()
    console.fill("Run at", once["recurrence"]["at"])
    console.sees("does not run again", ".preview")
    console.press("Create schedule")
    console.sees("Delivers to")
    console.sees("does not run again")


def test_a_document_that_only_pauses_can_be_applied_and_says_what_it_touches(console):
    held_run(console.api.call, "held")
    before, after = moved_east()
    console.api.put("/schedules/moved", before)
    console.enter("apply")
    console.fill("Document", json.dumps([{"name": "held", **YEARLY, "target": "held", "paused": True}]))
    console.press("Check")
    console.sees("It would cancel 1 waiting run.")
    console.press("Apply 1 change")
    console.sees("It cancelled 1 waiting run.")

    items = [
        {"name": "held", **YEARLY, "target": "held", "paused": False},
        {"name": "moved", **after},
        {"name": "gone", "recurrence": {"at": "2020-01-01T00:00:00Z"}},
    ]
    console.fill("Document", json.dumps(items))
    console.press("Check")
    console.sees("Schedule moved: the change of zone")
    expect(console.page.locator("main .badge")).to_have_text(["Created", "Updated", "Resumed", "Past", "Unchanged"])


def test_the_delete_dialog_counts_the_dead_letters(console):
    unverified_run(console.api.call, "a")
    console.enter("schedules/a")
    console.press("Delete")
    console.sees("1 dead letter can then no longer be redriven.")
