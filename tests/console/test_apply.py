import json
from pathlib import Path

from playwright.sync_api import expect

YEARLY = {"recurrence": {"cron": "@yearly"}}
MINE = {"labels": {"team": "data"}}


def check(console, document):
    console.fill("Document", document if isinstance(document, str) else json.dumps(document))
    console.press("Check")


def names(console):
    return [schedule["name"] for schedule in console.api.get("/schedules")["items"]]


def test_a_schedule_that_another_client_adds_is_not_pruned_without_a_new_plan(console):
    console.enter("apply")
    check(console, {"schedules": [{"name": "mine", **YEARLY, **MINE}], "prune": MINE})
    console.sees("Nothing is saved yet")
    console.api.put("/schedules/theirs", YEARLY | MINE)
    console.press("Apply 1 change")
    console.sees("This is the new plan")
    assert names(console) == ["theirs"]
    console.press("Apply 2 changes")
    console.sees("Applied 2 changes")
    assert names(console) == ["mine"]


def test_a_lost_answer_may_have_gone_through_and_can_be_repeated(console):
    console.enter("apply")
    check(console, [{"name": "mine", **YEARLY}])
    console.sees("Nothing is saved yet")
    console.lose_answer("POST", "/apply")
    console.press("Apply 1 change")
    console.sees("It may have gone through")
    expect(console.page.locator("main")).not_to_contain_text("Nothing was saved")
    console.press("Try again")
    console.sees("Nothing to change")
    assert console.api.get("/schedules/mine")["version"] == 1


def test_a_mistake_in_the_json_has_its_line(console):
    lines = [json.dumps({"name": f"job-{number}", **YEARLY}) for number in range(1, 51)]
    console.enter("apply")
    for item, fault in [
        ('{"name": "x", "calendars": ["a",]}', "line 41, column 32: remove the comma before ]"),
        ('{"name": "x",\n}', "line 41, column 13: remove the comma before }"),
        ('{"name": "x" "zone": {}}', "line 41, column 14: expected a comma or }"),
        ("{name: []}", "line 41, column 2: expected a name in double quotes"),
    ]:
        check(console, "[\n" + ",\n".join([*lines[:39], item, *lines[40:]]) + "\n]")
        console.sees(fault)


def test_targets_and_calendars_are_applied_with_their_moves_and_exported_without_secrets(console):
    console.api.put("/calendars/days", {})
    job = console.api.put("/schedules/job", YEARLY | {"calendars": ["days"], "on_excluded": "next"})
    targets = [{"name": name, "endpoint": "http://127.0.0.1:1/hush"} for name in ("a", "b")]
    console.enter("apply")
    check(console, {"targets": targets, "calendars": [{"name": "days", "dates": [job["next_run_at"][:10]]}]})
    console.sees("The edit of days changes coming runs")
    console.press("Apply 3 changes")
    expect(console.page.locator(".secret-value")).to_be_visible()
    assert console.take_secret().count("whsec_") == 2

    console.visit("schedules")
    with console.page.expect_download() as download:
        console.press("Export all")
    text = Path(download.value.path()).read_text()
    assert json.loads(text)["targets"][0] == {"name": "a", "kind": "http", "endpoint": {"env": "TARGET_A_ENDPOINT"}}
    console.visit("apply")
    check(console, text)
    console.sees("only the command line reads")
