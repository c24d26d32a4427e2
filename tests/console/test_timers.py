from playwright.sync_api import expect


def test_a_delay_is_previewed_and_saved_as_its_instant(console):
    console.enter("schedules")
    console.press("New schedule")
    console.fill("Name", "a")
    console.page.get_by_label("Delay").check()
    console.fill("Run in", "P14D")
    console.sees("Once, on", ".preview")
    console.press("Create schedule")
    console.sees("Created a")
    console.press("Edit")
    expect(console.field("Run at")).to_have_value(console.api.get("/schedules/a")["recurrence"]["at"])
