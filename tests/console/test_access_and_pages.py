"""Who sees what, the operator's pages, and what must hold on every page."""

import psycopg
from playwright.sync_api import expect

from tests.console.chromium import TIME_LIMIT
from tests.console.rig import Api
from tests.support.processes import TOKEN

pytestmark = TIME_LIMIT

HOSTILE = """<img src=x onerror="alert(1)"><script>alert(2)</script>'"&amp;""" + "W" * 120
UNLABELLED = "fields => fields.filter(field => !field.labels.length).map(field => field.outerHTML)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def fill_with_hostile_text(api, receiver):
    """Gives the paths of the pages that show it, and of the tenant's other pages."""
    api.target("hook", receiver)
    api.put("/targets/odd", {"kind": "http", "endpoint": f"http://127.0.0.1:{receiver.port}/{'W' * 200}"})
    api.put("/calendars/days", {"dates": ["2031-01-01"], "description": HOSTILE})
    api.post("/keys", {"description": HOSTILE})
    name = "W" * 128
    api.schedule(name, target="hook", completion="reported")
    terms = {"description": HOSTILE, "labels": {HOSTILE[:128]: HOSTILE}, "payload": {HOSTILE: HOSTILE}}
    api.schedule(name, target="hook", completion="reported", **terms)
    reported = api.run_until(name, "running")
    api.post(f"/runs/{reported}/outcome", {"state": "failed", "cause": HOSTILE})
    api.post(f"/schedules/{name}/pause", {"reason": HOSTILE})
    api.schedule("undeliverable", target="odd")
    failed = api.run_until("undeliverable", "failed")
    tabs = [f"schedules/{name}/{tab}" for tab in ("runs", "definition", "versions", "backfills", "audit")]
    showing = ["schedules", *tabs, f"runs/{reported}", "calendars", "keys", "audit"]
    return showing, ["runs", f"runs/{failed}", "dead-letters", "targets", "targets/odd"]


def test_every_page_keeps_text_as_text_labels_its_inputs_and_fits_a_phone(console, receiver):
    showing, others = fill_with_hostile_text(console.api, receiver)
    forms = ["new-schedule", f"schedules/{'W' * 128}/edit", "apply"]
    page = console.page
    page.set_viewport_size({"width": 360, "height": 740})
    console.sign_in(TOKEN, "rejected-events")
    for path in [*showing, *others, *forms, "settings", "/overview", "/tenants", "/rejected-events"]:
        console.visit(path)
        if path in showing:
            console.sees(HOSTILE, "main")
        assert page.locator("main :is(img, script, .failure)").count() == 0, path
        assert page.locator("input, select, textarea").evaluate_all(UNLABELLED) == [], path
        assert page.evaluate(OVERFLOW) == 0, path
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Calendars").click()
    console.sees("Calendars", "h1")


def test_a_read_only_key_is_offered_nothing_that_writes(console, receiver):
    showing, others = fill_with_hostile_text(console.api, receiver)
    console.enter("targets/hook", scope="read")
    for path in [*showing, *others]:
        console.visit(path)
        offered = set(console.page.locator("main .button").all_inner_texts())
        reading = {"Explain", "Filters", "Its schedules", "Its dead letters", "Revisions", "Export all", "Bulk jobs"}
        assert offered <= reading | {"Find a run"}, path
    for path, reason in [
        ("new-schedule", "needs a write key"),
        ("/overview", "needs the operator's token"),
        ("/t/other/schedules", "sees only the tenant"),
        ("schedules/absent", "There is no schedule absent"),
        ("/%E0%A4%A", "no page at this address"),
    ]:
        console.visit(path)
        console.sees(reason)


def test_a_session_begins_with_a_good_token_and_ends_when_that_is_revoked(console):
    page = console.page
    page.goto(console.url)
    console.fill("Token", "wrong")
    page.keyboard.press("Enter")
    console.sees("The token is not known")
    console.enter("keys")
    console.press("New key")
    console.fill("Description", "second")
    console.field("Read and write").check()
    console.confirm("Create key")
    key = console.take_secret()
    page.get_by_role("button", name="Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0

    console.sign_in(key)
    page.get_by_label("Theme").select_option("dark")
    page.reload()
    console.sees("No schedules yet")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")
    assert key not in page.evaluate("JSON.stringify(localStorage) + document.cookie + location.href")
    console.visit("keys")
    page.get_by_role("row", name="second").get_by_role("button", name="Revoke").click()
    console.confirm("Revoke key")
    console.sees("Your token is no longer accepted")


def test_an_operator_creates_limits_suspends_and_deletes_a_tenant(console):
    tenant = Api(f"{console.url}/v1/tenants/globex")
    console.sign_in(TOKEN, "tenants")
    console.press("New tenant")
    console.fill("Tenant id", "globex")
    console.fill("Most schedules", "4")
    console.fill("Most runs in flight", str(2**63 - 1))
    console.fill("Granted topics", "orders\nrefunds")
    console.confirm("Create tenant")
    console.sees("No schedules yet")
    tenant.schedule("one")

    console.visit("/t/globex/settings")
    console.sees("1 of 4")
    console.press("Edit")
    console.fill("Catch-up share, in %", "101")
    console.press("Save")
    expect(console.field("Catch-up share, in %")).to_have_attribute("aria-invalid", "true")
    console.fill("Catch-up share, in %", "50")
    console.confirm("Save")
    saved = tenant.get()
    assert (saved["quota_inflight"], saved["catchup_rate_pct"]) == (2**63 - 1, 50)
    assert saved["grants"]["topics"] == ["orders", "refunds"]

    console.press("Repair")
    console.fill("Most schedules", "2")
    console.confirm("Save")
    console.sees("1 of 2")
    assert tenant.get()["entitlement"]["limits"] == {"quota_triggers": 2}
    console.press("Suspend")
    console.fill("Reason", "unpaid")
    console.confirm("Suspend tenant")
    console.sees("Nothing runs: tenant suspended. unpaid")
    console.press("Delete")
    console.fill("Type its id to confirm", "globex")
    console.confirm("Delete tenant")
    console.sees(console.tenant, ".table")
    assert "globex" not in console.page.locator(".shell").inner_text()


def test_the_overview_shows_a_step_of_the_clock_and_confirms_it(console, service):
    stepped = "generation = generation + 1, step_s = 600, stepped_from = now() - interval '600 s', doubted_at = now()"
    with psycopg.connect(service.settings["DUECOURSE_DATABASE_URL"]) as conn:
        conn.execute(f"UPDATE clock_state SET {stepped}")
    console.sign_in(TOKEN, "overview")
    console.sees("clock has stepped forward by 10")
    console.press("Confirm the new time")
    console.confirm("Confirm the time")
    assert Api(f"{console.url}/v1").get("/installation")["audit"][0]["action"] == "clock.confirm"
    service.wait_ready()


def test_the_overview_plots_runs_and_holds_dispatch(console):
    console.api.schedule("pulse", recurrence={"every": "PT1S"}, max_runs=2)
    console.sign_in(TOKEN, "overview")
    console.press("Hold dispatch")
    console.confirm("Hold everything")
    console.sees("Dispatch is held")
    assert Api(f"{console.url}/v1").get("/overview")["dispatch_held"]
    console.press("Release dispatch")
    console.sees("Hold dispatch")
    console.sees("every partition has an owner")
    expect(console.page.locator(".plot .line circle").first).to_be_attached()
    expect(console.page.locator(".plot rect:not([height='0'])").first).to_be_visible()
    console.sees(console.tenant, "[data-key='Quota use']")
