import json

TOKYO = {"cron": "CRON_TZ=Asia/Tokyo 0 6 * * *"}
BERLIN = {"rrule": "DTSTART;TZID=Europe/Berlin:20270105T090000 RRULE:FREQ=DAILY"}


def test_a_schedule_with_no_zone_takes_the_one_in_its_recurrence(call):
    assert call("PUT", "/schedules/a", {"recurrence": TOKYO})["zone"] == "Asia/Tokyo"
    assert call("PUT", "/schedules/a", {"recurrence": TOKYO, "zone": None})["version"] == 1
    assert call("PUT", "/schedules/b", {"recurrence": {"cron": "CRON_TZ=Etc/UTC @daily"}})["zone"] == "UTC"
    preview = call("POST", "/preview", {"recurrence": TOKYO, "after": "2027-01-01T00:00:00Z", "count": 1})
    assert (preview["zone"], preview["instants"]) == ("Asia/Tokyo", ["2027-01-01T21:00:00Z"])


def test_an_edit_changes_the_zone_only_if_the_new_recurrence_names_another(call):
    def zone_after(changes):
        return call("PATCH", "/schedules/a", changes)["zone"]

    call("PUT", "/schedules/a", {"recurrence": TOKYO, "zone": "Japan"})
    assert zone_after({"recurrence": {"cron": "TZ=Asia/Tokyo 0 7 * * *"}}) == "Japan"
    assert zone_after({"zone": None}) == "Asia/Tokyo"
    assert zone_after({"recurrence": BERLIN}) == "Europe/Berlin"
    assert zone_after({"recurrence": {"cron": "@daily"}}) == "Europe/Berlin"
    assert zone_after({"zone": None}) == "UTC"


def test_a_given_zone_that_differs_is_refused_with_both_names(cli):
    cli(f"schedule create a --cron '{TOKYO['cron']}'")
    for line in ("schedule update a --zone UTC", f"schedule create b --cron '{TOKYO['cron']}' --zone UTC"):
        assert "names the zone Asia/Tokyo, but the schedule's zone is UTC" in cli(line, code=5).stderr


def test_local_times_in_flags_and_files_are_read_in_the_zone_of_the_recurrence(cli, call):
    assert "2027-01-01T21:00:00Z" in cli(f"preview '{TOKYO['cron']}' --after 2027-01-02T05:00 -n 1").stdout
    cli(f"schedule create a --cron '{TOKYO['cron']}' --starts-at 2040-01-02")
    assert call("GET", "/schedules/a")["starts_at"] == "2040-01-01T15:00:00Z"

    file = json.dumps({"name": "a", "recurrence": BERLIN, "starts_at": "2040-01-02"})
    assert "zone: Asia/Tokyo -> Europe/Berlin" in cli("apply -f -", stdin=file).stdout.replace('"', "")
    assert call("GET", "/schedules/a")["starts_at"] == "2040-01-01T23:00:00Z"
    assert "1 unchanged" in cli("apply -f -", stdin=file).stdout
