import json
from decimal import Decimal

from tests.cli.shell import SAMPLES
from tests.support.scenes import held_run, moved_east, soon, wait_until_late
from tests.support.waiting import wait_until

YEARLY = {"recurrence": {"cron": "@yearly"}}
PAYLOAD = """{"texts": ["no", "1e3", "2027-01-01", "007", "null", "", " a ", "1:30", "a\\nb\\n", "\\ud83d\\ude00"],
"numbers": [1e300, 1.0, 0.1234567890123456789012, 123456789012345678901234567890, -5], "<<": {"1": null}, "on": []}"""


def names(call):
    return [each["name"] for each in call("GET", "/schedules")["items"]]


def test_apply_shows_the_difference_and_prunes_only_within_its_labels(cli, call):
    call("PUT", "/schedules/report", YEARLY | {"max_runs": 3})
    call("PUT", "/schedules/old", YEARLY | {"labels": {"team": "data"}})
    call("PUT", "/schedules/theirs", YEARLY | {"labels": {"team": "web"}})
    line = f"apply -f {SAMPLES / 'schedules.yaml'} --prune team=data"

    lines = cli(f"{line} --dry-run").stdout.splitlines()
    assert {"+ no  every PT5M", "~ report", "    max_runs: 3 -> null", "~ 123  paused", "- old"} <= set(lines)
    assert lines[-1] == "Dry run, nothing saved: 2 created, 1 updated, 1 deleted, 0 unchanged, 1 paused."
    assert names(call) == ["old", "report", "theirs"]

    cli(line)
    assert names(call) == ["123", "no", "report", "theirs"]
    assert call("GET", "/schedules/123")["state"] == "paused"
    assert cli(line).stdout == "0 created, 0 updated, 0 deleted, 3 unchanged.\n"


def test_a_pause_is_undone_only_by_a_file_that_says_so(cli, call):
    for name in "ab":
        call("PUT", f"/schedules/{name}", YEARLY)
        call("POST", f"/schedules/{name}/pause", {})
    cli("apply -f -", stdin=json.dumps([{"name": "a", **YEARLY}, {"name": "b", "paused": False, **YEARLY}]))
    assert [each["state"] for each in call("GET", "/schedules")["items"]] == ["paused", "live"]


def test_apply_pauses_within_its_own_request_and_reports_what_it_touches(cli, call):
    held_run(call, "held")
    before, after = moved_east()
    call("PUT", "/schedules/moved", before)
    items = [
        {"name": "held", **YEARLY, "target": "held", "paused": True},
        {"name": "moved", **after},
        {"name": "dense", "recurrence": {"cron": "* * * * * *"}, "paused": True},
    ]
    plan = cli("apply -f - --dry-run", stdin=json.dumps(items))
    assert plan.stdout.endswith("1 unchanged, 2 paused, 1 waiting run cancelled.\n")
    assert plan.stderr.startswith("warning: moved: the change of zone from UTC to Asia/Tokyo drops a run")

    done = cli.json("apply -f -", stdin=json.dumps(items))
    assert (done["paused"], done["resumed"], done["runs_cancelled"]) == (["held", "dense"], [], 1)
    assert list(done["warnings"]) == ["moved"]
    paused, created = call("GET", "/schedules/dense/audit")["items"]
    assert paused["at"] == created["at"]


def test_an_export_with_past_schedules_applies_anywhere_and_runs_nothing(cli, api, call, tenant):
    instant = soon()
    call("PUT", "/schedules/once", {"recurrence": {"at": instant}, "late_after_s": 3600})
    call("PUT", "/schedules/ended", {"recurrence": {"cron": "* * * * * *"}, "ends_at": instant})
    wait_until_late(instant)
    wait_until(lambda: all(each["finished"] for each in call("GET", "/schedules")["items"]))
    call("POST", "/schedules/once/pause", {})
    exported = cli("export").stdout
    assert cli("apply -f -", stdin=exported).stdout.endswith("0 deleted, 2 unchanged, 1 past.\n")

    api.call("PUT", f"/v1/tenants/{tenant}-copy", {})
    copy = cli.having(tenant=f"{tenant}-copy")
    lines = copy("apply -f -", stdin=exported).stdout.splitlines()
    assert "= once  past: its time is over, so applying it runs nothing" in lines
    assert lines[-1] == "2 created, 0 updated, 0 deleted, 0 unchanged, 1 paused, 2 past."
    assert copy("export").stdout == exported
    assert api.call("GET", f"/v1/tenants/{tenant}-copy/runs")["items"] == []


def test_every_fault_is_given_with_its_line_and_nothing_is_saved(cli, call):
    text = "name: good\nrecurrence: {cron: '@daily'}\n---\n- name: a\n  recurrence:\n    cron: 61 * * * *\n"
    text += "- name: b\n  recurrence: {every: 1h}\n  zoen: UTC\n"
    first, second = cli("apply -f -", stdin=text, code=5).stderr.splitlines()
    assert first.startswith("duecourse: standard input, line 6: schedule a: recurrence.cron: bad minute field")
    assert second == "duecourse: standard input, line 9: schedule b: zoen: is unknown"
    assert names(call) == []


def test_an_empty_file_prunes_nothing(cli, call):
    call("PUT", "/schedules/a", YEARLY | {"labels": {"team": "data"}})
    assert "is empty" in cli("apply -f - --prune team=data", code=5).stderr
    assert names(call) == ["a"]


def test_an_export_applies_to_another_tenant_exactly(cli, api, call, tenant):
    cli(f"schedule create no --every 1h --backoff 0.5 --no-breaker -l 1.10=yes --payload '{PAYLOAD}'")
    call("POST", "/schedules/no/pause", {})
    exported = cli("export").stdout
    assert cli.json("apply -f -", stdin=exported)["unchanged"] == ["no"]

    api.call("PUT", f"/v1/tenants/{tenant}-copy", {})
    copy = cli.having(tenant=f"{tenant}-copy")
    copy("apply -f -", stdin=exported)
    assert copy("export").stdout == exported
    [schedule] = json.loads(copy("export --json").stdout, parse_float=Decimal)["schedules"]
    assert repr(schedule["payload"]) == repr(json.loads(PAYLOAD, parse_float=Decimal))
    assert (schedule["labels"], schedule["paused"], schedule["backoff_s"]) == ({"1.10": "yes"}, True, Decimal("0.5"))


def test_what_import_prints_can_be_applied(cli, call):
    crontab = cli(f"import {SAMPLES / 'user.crontab'} --prefix web1. -l host=web1")
    assert "line 3: MAILTO is not carried over" in crontab.stderr
    assert "line 4: @reboot is not carried over" in crontab.stderr
    manifests = cli("import -", stdin=(SAMPLES / "cronjobs.yaml").read_text(encoding="utf-8"))
    assert len(cli.json("apply -f -", stdin=f"{crontab.stdout}---\n{manifests.stdout}")["created"]) == 6
    assert len(call("GET", "/schedules?label=host=web1&q=web1.")["items"]) == 4
    assert call("GET", "/schedules/nightly-report")["state"] == "paused"
    imported = call("GET", "/schedules?label=imported-from=kubernetes")["items"]
    assert [each["catchup_horizon_s"] for each in imported] == [300, 30 * 86_400]  # the second has no deadline


def test_import_prints_nothing_for_a_file_with_a_bad_job_unless_told_to(bare):
    text = "@daily /bin/a\n61 * * * * /bin/b\n"
    refused = bare("import -", stdin=text, code=5)
    assert refused.stdout == ""
    assert "line 2: bad minute field" in refused.stderr
    [kept] = bare.json("import - --skip-invalid --target runner", stdin=text)["schedules"]
    assert (kept["payload"], kept["target"]) == ({"command": "/bin/a"}, "runner")
