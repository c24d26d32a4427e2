from tests.console.rig import YEARLY


def create(console):
    names = [f"report-{n:02}" for n in range(55)] + ["invoice"]
    items = [{"name": name, "recurrence": YEARLY, "labels": {"team": "billing"}} for name in names]
    console.api.post("/apply", {"schedules": [*items, {"name": "report-web", "recurrence": YEARLY}]})


def paused(console):
    return {each["name"] for each in console.api.get("/schedules?state=paused")["items"]}


def test_all_that_match_pauses_what_the_filter_shows_on_every_page_and_can_be_undone(console):
    create(console)
    console.api.post("/schedules/report-00/pause", {"reason": "retired"})
    console.enter("schedules?q=REPORT&label=team%3Dbilling")
    console.press("Select all that match")
    console.press("Pause…")
    console.sees("Pause 54 of 55 schedules", "dialog")
    console.page.get_by_label("Reason").fill("INC-42")
    console.confirm("Pause 54 schedules")
    console.sees("Paused 54 of 55 schedules.", "main")
    assert paused(console) == {f"report-{n:02}" for n in range(55)}

    console.press("See bulk jobs")
    console.sees("Undo…", "main")
    console.press("Undo…")
    console.sees("Resume 54 of 54 schedules", "dialog")
    console.sees("Lifts 54 pauses with the reason “INC-42”.", "dialog")
    console.press("Resume 54 schedules")
    console.sees("Resumed 54 of 54 schedules.", "main")
    assert paused(console) == {"report-00"}


def test_ticked_rows_are_deleted_only_while_the_count_is_the_one_that_was_shown(console):
    create(console)
    console.enter("schedules")
    for name in ("invoice", "report-01", "report-02"):
        console.page.get_by_role("checkbox", name=f"Select {name}").click()
    console.press("Delete…")
    console.sees("Delete 3 of 3 schedules", "dialog")
    console.api.post("/bulk", {"action": "delete", "select": {"names": ["report-02"]}})
    console.press("Delete 3 schedules")
    console.sees("now matches 2, not 3", "dialog")
    console.press("Cancel")
    console.press("Delete…")
    console.sees("Delete 2 of 2 schedules", "dialog")
    console.press("Delete 2 schedules")
    console.sees("Deleted 2 of 2 schedules.", "main")
    assert len(console.api.get("/schedules")["items"]) == 54


def test_a_pause_with_an_end_shows_it_and_the_editor_previews_from_there(console):
    console.api.schedule("job")
    console.enter("schedules/job")
    console.press("Pause")
    console.fill("Until", "2040-01-01 09:00")
    console.press("Pause schedule")
    console.sees("(until 2040-01-01 09:00:00 UTC)", "main")
    assert console.api.get("/schedules/job")["next_run_at"] == "2040-01-01T09:00:00Z"
    console.press("Edit")
    console.sees("2040", ".preview")
