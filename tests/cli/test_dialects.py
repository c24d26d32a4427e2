from datetime import datetime

from tests.support.scenes import soon
from tests.support.waiting import wait_until

FILE = """\
schedules:
  - name: timer
    recurrence: {cron: "Mon *-*~07/1 06:00 Asia/Tokyo", dialect: systemd}
  - name: clock-time
    recurrence: {cron: 16:30, dialect: systemd}
  - name: date
    recurrence: {cron: 2040-01-01, dialect: systemd}
  - name: poll
    recurrence: {cron: rate(400 days), dialect: aws}
"""


def test_a_preview_takes_a_dialect_and_without_one_names_those_that_fit(bare):
    line = "preview '0 0 6 ? * 6L 2040' --after 2027-01-01 -n 1"
    assert "2040-01-27T06:00:00Z" in bare(f"{line} --dialect quartz").stdout
    assert "With quartz:" in bare(line, code=5).stderr


def test_a_new_cron_keeps_the_schedules_dialect_until_another_is_named(cli):
    cli("schedule create a --cron '0 0 6 ? * 2' --dialect quartz")
    assert "0 0 6 ? * 2 (quartz)" in cli("schedule show a").stdout
    assert "on Tuesday" in cli.json("schedule update a --cron '0 0 6 ? * 3'")["summary"]
    assert "on Wednesday" in cli.json("schedule update a --dialect spring")["summary"]
    assert "dialect" not in cli.json("schedule update a --every 52w")["recurrence"]
    assert "a dialect goes with cron" in cli("schedule update a --dialect aws", code=5).stderr


def test_a_new_cron_for_rules_in_several_dialects_must_name_its_own(cli, call):
    rules = [{"cron": "@yearly"}, {"cron": "yearly", "dialect": "systemd"}]
    call("PUT", "/schedules/a", {"recurrence": {"any": rules}})
    assert "needs --dialect" in cli("schedule update a --cron @monthly", code=2).stderr


def test_dialects_are_applied_and_exported_without_change(cli, call):
    cli("apply -f -", stdin=FILE)
    assert call("GET", "/schedules/timer")["zone"] == "Asia/Tokyo"
    assert "4 unchanged" in cli("apply -f -", stdin=FILE).stdout
    assert "4 unchanged" in cli("apply -f -", stdin=cli("export").stdout).stdout


def test_an_aws_at_that_has_run_is_exported_as_done(cli, call):
    at = f"at({datetime.fromisoformat(soon()):%Y-%m-%dT%H:%M:%S})"
    call("PUT", "/schedules/a", {"recurrence": {"cron": at, "dialect": "aws"}})
    wait_until(lambda: call("GET", "/schedules/a")["finished"])
    assert "done: true" in cli("export").stdout
