"""A press, a key or a repeat does only what the user asked for."""

from playwright.sync_api import expect

from tests.support.processes import TOKEN


def test_enter_in_the_editor_saves_nothing(console):
    console.enter("new-schedule")
    console.fill("Name", "draft")
    for label, text in [("Time zone", "Asia/Tokyo"), ("Look ahead from another time", "2031-03-07")]:
        console.fill(label, text)
        console.page.keyboard.press("Enter")
    console.sees("Fri 7 Mar 2031, 09:00", ".instants")
    assert console.api.get("/schedules")["items"] == []


def test_a_second_click_does_not_reach_the_button_that_took_the_place_of_the_first(console, receiver):
    console.api.target("hook", receiver)
    console.enter("targets/hook")
    hold = console.page.get_by_role("button", name="Hold").bounding_box()
    spot = hold["x"] + hold["width"] / 2, hold["y"] + hold["height"] / 2
    # The browser's timers stand still, so a slow machine cannot stretch the time between the clicks.
    console.page.clock.install(time=0)
    console.page.clock.pause_at(60)
    console.page.mouse.click(*spot)
    console.sees_state("Held")
    console.page.mouse.click(*spot)
    console.page.clock.resume()
    console.press("Rotate secret")
    assert console.api.get("/targets/hook")["held"]


def test_a_request_that_has_left_cannot_be_cancelled(console):
    console.sign_in(TOKEN, f"t/{console.tenant}/settings")
    held = []
    console.page.route("**/status", lambda route: held.append(route))
    console.press("Suspend")
    console.press("Suspend tenant")
    expect(console.page.get_by_role("button", name="Cancel")).to_be_disabled()
    console.page.keyboard.press("Escape")
    console.page.keyboard.press("Escape")
    expect(console.page.locator("dialog[open]")).to_be_visible()
    held[0].continue_()
    console.sees_state("Suspended")


def test_escape_discards_neither_a_secret_nor_typed_work(console, receiver):
    console.api.target("hook", receiver)
    console.enter("targets/hook")
    console.press("Rotate secret")
    console.confirm("Rotate")
    for _ in range(3):
        console.page.keyboard.press("Escape")
    assert console.take_secret()

    console.visit("calendars")
    console.press("New calendar")
    console.fill("Name", "closed")
    answers = [False, False, True]
    console.page.on("dialog", lambda asked: asked.accept() if answers.pop(0) else asked.dismiss())
    console.page.keyboard.press("Escape")
    console.page.keyboard.press("Escape")
    expect(console.field("Name")).to_have_value("closed")
    console.page.keyboard.press("Escape")
    expect(console.page.locator("dialog")).to_have_count(0)
