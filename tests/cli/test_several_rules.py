from tests.support.scenes import soon
from tests.support.waiting import wait_until

FILE = """\
name: a
recurrence:
  any:
    - cron: 0 9 1 1 *
    - every: 90d
    - at: 2040-01-01 09:00
"""


def test_several_rules_are_applied_and_exported_without_change(cli, call):
    cli("apply -f -", stdin=FILE)
    anchor = call("GET", "/schedules/a")["recurrence"]["any"][1]["anchor"]
    assert "1 unchanged" in cli("apply -f -", stdin=FILE).stdout
    assert "1 unchanged" in cli("apply -f -", stdin=cli("export").stdout).stdout

    assert "0 9 1 1 *; every P90D; at 2040-01-01 09:00" in cli("schedule show a").stdout
    assert cli.json("schedule update a --every 90d")["recurrence"] == {"every": "P90D", "anchor": anchor}
    refused = cli("apply -f -", stdin=FILE.replace("90d", "P1M"), code=5).stderr
    assert "line 5" in refused and "recurrence.any[1].every" in refused


def test_repeated_flags_make_one_schedule_and_an_anchor_goes_to_its_intervals(cli):
    cli("schedule create a --cron @yearly --every 52w --cron @monthly")
    rules = cli.json("schedule update a --anchor 2040-01-01T00:00Z")["recurrence"]["any"]
    assert rules == [{"cron": "@yearly"}, {"cron": "@monthly"}, {"every": "P364D", "anchor": "2040-01-01T00:00Z"}]


def test_instants_that_coincide_are_one_run(call):
    at = soon()
    call("PUT", "/schedules/a", {"recurrence": {"any": [{"at": at}, {"every": "P52W", "anchor": at}]}})
    runs = wait_until(lambda: call("GET", "/schedules/a/runs")["items"])
    assert [run["scheduled_at"] for run in runs] == [at]
    assert call("GET", "/schedules/a")["next_run_at"] > at


def test_saving_and_previewing_point_out_a_surprising_rule(cli, call):
    definition = {"recurrence": {"cron": "0 9 31 * *"}}
    for answer in (call("POST", "/preview", definition), call("PUT", "/schedules/a", definition)):
        (warning,) = answer["warnings"]
        assert warning.endswith('use {"cron": "0 9 L * *"}')
    assert "0 9 L * *" in cli("preview '0 9 31 * *'").stderr

    file = {"schedules": [{"name": "b", **definition}]}
    assert call("POST", "/apply", file)["warnings"] == {"b": [warning]}
    assert call("POST", "/apply", file)["warnings"] == {}
