"""Usage, the searches, and the Explain box."""

from playwright.sync_api import expect

from tests.support.processes import TOKEN


def test_labels_filter_by_a_key_alone_and_with_spaces_and_a_date_is_its_whole_day(console):
    api, rows = console.api, console.page.locator("main tbody tr")
    for name, labels in [("zoes", {"owner": "zoe", "regions": "eu,us"}), ("maxs", {"owner": "max"}), ("plain", {})]:
        api.schedule(name, labels=labels)
    instant = api.get("/runs/" + api.run_until("zoes", "succeeded"))["scheduled_at"]
    console.enter("schedules")
    for name in ("maxs", "plain"):
        api.run_until(name, "succeeded")

    for page in ("schedules", "runs"):
        for typed, count in [("owner", 2), ("owner = zoe", 1), ("owner,nobody", 0), ("regions=eu,us, owner", 1)]:
            console.fill("Labels", typed)
            expect(rows).to_have_count(count)
        if page == "schedules":
            console.visit("runs")

    console.fill("Labels", "")
    console.fill("Until", "2020-01-01")
    console.sees("Nothing matches")
    day = console.page.evaluate("at => new Date(at).toLocaleDateString('sv')", instant)
    console.fill("Since", day)
    console.fill("Until", day)
    console.fill("Schedule", "zoes")
    expect(rows).to_have_count(1)
    console.sees("zoes", "main tbody")


def test_explain_takes_times_as_they_are_typed_and_whole_days(console):
    console.api.schedule("job", recurrence={"cron": "30 2 * * *"}, zone="Europe/Berlin")
    console.enter("schedules/job")

    def explain(at, expected):
        console.fill("What happened at…?", at)
        console.press("Explain")
        console.sees(expected, ".explain")

    explain("2049-03-28 2:30", "will run at 03:00")
    explain("2049-03-27 02:30 +01:00", "is 2049-03-27T01:30:00Z")
    explain("2049-03-28", "Sun 28 Mar 2049, 03:00")
    explain("2049-02-30", "does not exist")
    console.fill("Through", "2049-03-31")
    explain("2049-03-01", "Show more")
    console.press("Show more")
    expect(console.page.locator(".explanation tbody tr")).to_have_count(31)

    console.api.post("/schedules/job/pause", {"reason": "incident"})
    console.fill("Through", "")
    explain("2049-03-01 11:11", 'with the reason "incident"')
    console.sees("Paused", ".explanation .badge")


def test_the_operator_finds_a_tenant_and_a_run_and_downloads_usage(console):
    console.api.schedule("job")
    run_id = console.api.run_until("job", "succeeded")
    day = console.api.get(f"/runs/{run_id}")["scheduled_at"][:10]
    console.sign_in(TOKEN, "tenants")
    console.fill("Search", console.tenant[-6:].upper())
    expect(console.page.locator("main tbody tr")).to_have_count(1)
    console.field("Status").select_option("suspended")
    console.sees("Nothing matches")

    console.press("Find a run")
    console.fill("Run id", run_id)
    console.confirm("Open")
    console.sees_state("Succeeded")

    for page in (f"usage?from={day}", f"/all-usage?from={day}"):
        console.visit(page)
        console.sees(day, "main tbody")
        with console.page.expect_download() as download:
            console.press("Download CSV")
        assert f"{console.tenant},{day},1,0,0,0,0,0" in download.value.path().read_text().splitlines()
