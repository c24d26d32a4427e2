from datetime import UTC, datetime, timedelta


def test_the_editor_moves_runs_and_a_calendars_form_shows_what_an_edit_moves(console):
    console.api.put("/calendars/uk", {"weekly": [{"days": ["sat", "sun"]}]})
    # A run that cannot move into the past keeps its time, so the first one is weeks away, whatever day it is.
    starts_at = f"{datetime.now(UTC).date() + timedelta(days=21)}T00:00:00Z"
    console.api.schedule("payroll", recurrence={"cron": "0 9 * * SUN"}, calendars=["uk"], starts_at=starts_at)
    console.enter("schedules/payroll")
    console.press("Edit")
    console.front.get_by_text("Bounds, jitter and calendars").click()
    console.field("On an excluded day").select_option("previous")
    console.fill("Working days to add", "-1")
    console.sees("Moved from Sun")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    saved = console.api.get("/schedules/payroll")
    assert (saved["on_excluded"], saved["offset_days"]) == ("previous", -1)

    console.visit("calendars")
    console.press("Edit uk")
    console.sees("Nothing is changed yet.")
    console.fill("Dates", saved["next_run_at"][:10])
    console.sees("This edit changes coming runs.")
    console.confirm("Save calendar")
    console.press("Revisions of uk")
    console.sees("Since ")
    assert console.front.locator("tbody tr").count() == 2
