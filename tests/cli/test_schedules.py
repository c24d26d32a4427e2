from datetime import UTC, datetime, timedelta

YEARLY = {"recurrence": {"cron": "@yearly"}}


def test_a_schedule_is_created_once_and_then_listed_paused_resumed_and_deleted(cli, call):
    (cli.folder / "payload.json").write_bytes('{"city": "Zürich"}'.encode("utf-16"))
    assert "Created poll" in cli("schedule create poll --every 5m --payload @payload.json -l team=data").stdout
    assert "exists already" in cli("schedule create poll --cron @daily", code=4).stderr
    stored = call("GET", "/schedules/poll")
    assert (stored["recurrence"]["every"], stored["payload"]) == ("PT5M", {"city": "Zürich"})

    cli("schedule pause poll --reason audit")
    assert cli("schedule list -l team=data").stdout.splitlines()[1].split()[:4] == ["poll", "paused", "every", "PT5M"]
    assert "Next run" in cli("schedule resume poll").stdout
    cli("schedule delete poll")
    assert "poll" in cli("schedule show poll", code=3).stderr


def test_update_changes_only_what_is_named(cli, call):
    definition = {"zone": "Asia/Tokyo", "payload": [1], "max_runs": 5, "jitter_s": 9, "labels": {"a": "1", "b": "2"}}
    before = call("PUT", "/schedules/a", YEARLY | definition)
    assert "would be updated: recurrence" in cli("schedule update a --cron @daily --dry-run").stdout
    after = cli.json("schedule update a -l c=3 --unset labels.a --unset jitter --ends-at 2099-01-01 --no-breaker")
    changed = {field: value for field, value in after.items() if value != before[field] and field != "updated_at"}
    assert changed == {
        "labels": {"b": "2", "c": "3"},
        "jitter_s": 0,
        "ends_at": "2099-01-01T14:59:59Z",
        "disable_after_failures": None,
        "version": 2,
    }
    assert "jitter_s: 9 -> 0" in cli("schedule versions a").stdout
    assert "at version 2, not 1" in cli("schedule update a --max-runs 1 --if-version 1", code=4).stderr


def test_bad_input_is_named(cli):
    assert "--payload, line 1: not valid JSON" in cli("schedule create a --every 1h --payload hi", code=5).stderr
    assert "zone: 'Mars' is not" in cli("schedule create a --every 1h --zone Mars", code=5).stderr.replace('"', "'")


def test_a_list_goes_on_from_its_cursor(cli, call):
    call("POST", "/apply", {"schedules": [{"name": f"s{number:04}", **YEARLY} for number in range(1003)]})
    first = cli.json("schedule list --limit 1001")
    rest = cli.json(f"schedule list --cursor {first['next']}")
    assert (len(first["items"]), [each["name"] for each in rest["items"]]) == (1001, ["s1001", "s1002"])


def test_a_backfill_is_estimated_followed_and_explained(cli, call):
    call("PUT", "/schedules/daily", {"recurrence": {"cron": "0 9 * * *"}, "zone": "Asia/Tokyo"})
    first, last = (datetime.now(UTC).date() - timedelta(days=days) for days in (5, 3))
    line = f"schedule backfill daily --from {first} --to {last}"
    assert "3 instants would run" in cli(f"{line} --dry-run").stdout
    job = cli.json(f"{line} --wait")
    assert (job["state"], job["runs_created"]) == ("done", 3)
    assert job["id"] in cli("backfill list daily").stdout
    assert cli.json(f"schedule explain daily --at {last}T09:00")["run"]["origin"] == "backfill"
    assert "not_due" in cli(f"schedule explain daily {last}T09:01").stdout


def test_a_backfill_can_be_cancelled(cli, call):
    call("PUT", "", {"quota_dispatch_per_s": 1})
    call("PUT", "/schedules/often", {"recurrence": {"cron": "* * * * * *"}})
    job = cli.json("backfill start often --from 2d --to 1d")
    assert "cancelled" in cli(f"backfill cancel often {job['id']}").stdout
    assert "was cancelled" in cli(f"backfill show often {job['id']} --wait", code=1).stderr


def test_a_calendar_is_edited_and_previewed(cli):
    cli("calendar create off --date 2027-01-04 --weekly sat,sun --range 2027-01-06..2027-01-07")
    (cli.folder / "more.yaml").write_text("dates:\n  - 2027-01-05\n")
    assert "2027-01-04, 2027-01-05" in cli("calendar update off --add -f more.yaml").stdout
    assert cli.json("preview @daily --calendar off --after 2027-01-01 -n 1")["instants"] == ["2027-01-08T00:00:00Z"]
    assert cli("calendar list").stdout.splitlines()[1].split()[:4] == ["off", "2", "1", "1"]
    assert cli.json("calendar delete off") == {"deleted": "off"}
