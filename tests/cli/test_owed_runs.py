"""Pauses, dead letters and warnings: what the command line says about runs that are owed."""

import os
import pty

from scheduler.cli import target
from scheduler.cli.client.exits import Exit
from tests.support.scenes import deferred_one_off, end_deferral, held_run, moved_east, soon, unverified_run
from tests.support.waiting import wait_until


def advice(result):
    """The commands that the output tells its reader to run."""
    return [line.removeprefix("  duecourse ") for line in result.stdout.splitlines() if line.startswith("  duecourse ")]


def test_a_resume_gives_the_commands_that_run_what_the_pause_left_out(cli, call):
    run_id = held_run(call, "a")
    assert cli("schedule pause a").stdout == "Paused a. Cancelled 1 waiting run.\n"
    instant = soon()
    call("PATCH", "/schedules/a", {"recurrence": {"every": "PT1H", "anchor": instant}})
    wait_until(lambda: "did not run" in call("GET", f"/schedules/a/explain?at={instant}")["summary"])

    resumed = cli("schedule resume a")
    assert "Passed over 1 instant" in resumed.stdout and "Left 1 run cancelled" in resumed.stdout
    backfill, redrive = advice(resumed)
    assert cli.json(f"{backfill} --wait")["runs_created"] == 1
    assert cli(redrive).stdout == "Redrove 1 run.\n"
    assert call("GET", f"/runs/{run_id}")["state"] == "pending"

    call("POST", "/schedules/a/pause", {})
    caught_up = cli("schedule resume a --catch-up")
    assert ("Queued 2 cancelled runs again." in caught_up.stdout, advice(caught_up)) == (True, [])


def test_a_bulk_redrive_delivers_what_it_can_and_fails_with_the_cause_of_the_rest(cli, call):
    unverified_run(call, "a")
    instant = deferred_one_off(call, "once")
    assert "deferred" in cli(f"schedule explain once {instant}").stdout
    missed = end_deferral(call, "once")
    [line] = cli("dlq list --schedule once").stdout.splitlines()[1:]
    assert line.startswith(missed) and line.endswith("not sent: the one-off was missed, and could no longer catch up")

    cause = "(target_unverified): the target a is not verified"
    assert f"1 run would be refused {cause}" in cli("dlq redrive --dry-run").stderr
    partly = cli("dlq redrive", code=1)
    assert (partly.stdout, f"1 run refused {cause}" in partly.stderr) == ("Redrove 1 run.\n", True)
    none = cli.json("dlq redrive --schedule a", code=1)
    assert (none["dry_run"], none["count"], none["refused"][0]["cause"]) == (False, 0, "target_unverified")


def test_dead_letters_are_dismissed_one_by_one_or_in_bulk_after_a_question(cli, call):
    first, _, kept = (unverified_run(call, name) for name in "abc")
    cli(f"run dismiss {first} --reason obsolete")
    shown = cli(f"run show {first}").stdout
    assert "Dismissed" in shown and "its target was not verified" in shown and "Dead letter" not in shown
    assert cli("dlq dismiss --dry-run").stdout == "Dry run: 2 dead letters would be dismissed.\n"

    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "w") as keys, cli.start("dlq dismiss", stdin=terminal) as asking:
        os.close(terminal)
        print("n", file=keys, flush=True)
        assert ("Dismiss 2 dead letters?" in asking.communicate()[1], asking.returncode) == (True, 1)
    assert cli("dlq dismiss --schedule b --reason retired --yes").stdout == "Dismissed 1 dead letter.\n"
    assert [run["id"] for run in call("GET", "/dead-letters")["items"]] == [kept]
    entries = [entry for entry in call("GET", "/audit")["items"] if "dismiss" in entry["action"]]
    assert [entry["detail"]["reason"] for entry in entries] == ["retired", "obsolete"]


def test_a_write_that_repeats_or_drops_a_run_warns(cli, call):
    once = {"recurrence": {"at": soon()}}
    call("PUT", "/schedules/once", once)
    call("PUT", "/schedules/a", moved_east()[0])
    call("PUT", "/schedules/daily", {"recurrence": {"cron": "@daily"}})
    for option in ("--dry-run", ""):
        assert "drops a run" in cli(f"schedule update a --zone Asia/Tokyo {option}").stderr
    for option in ("--dry-run", "--wait"):
        assert "before the schedule was created" in cli(f"schedule backfill daily --from 2d {option}").stderr

    wait_until(lambda: call("GET", "/schedules/once/runs?state=succeeded")["items"])
    cli("schedule delete once")
    assert "does not run again" in cli(f"schedule create once --at {once['recurrence']['at']}").stderr


def test_a_delete_counts_its_dead_letters_and_a_mistyped_target_is_not_found(cli, call):
    unverified_run(call, "a")
    assert "Last changed" in cli("schedule show a").stdout
    assert "1 dead letter can no longer be redriven" in cli("schedule delete a").stderr
    for command in ("list", "redrive", "dismiss"):
        assert "no target typo" in cli(f"dlq {command} --target typo", code=Exit.NOT_FOUND).stderr
    cli("target delete a")
    assert "target_unverified" in cli("dlq list --target a").stdout


def test_a_catch_up_says_what_will_run_and_gives_the_backfill_for_the_rest(cli, call):
    call("PUT", "/schedules/a", {"recurrence": {"cron": "0 0 1 1 *"}, "missed_policy": "skip"})
    call("POST", "/schedules/a/pause", {})
    instant = soon()
    call("PATCH", "/schedules/a", {"recurrence": {"every": "PT1H", "anchor": instant}})
    wait_until(lambda: "did not run" in call("GET", f"/schedules/a/explain?at={instant}")["summary"])
    resumed = cli("schedule resume a --catch-up")
    assert "Missed 1 instant in the pause. Under missed_policy=skip, none runs." in resumed.stdout
    [backfill] = advice(resumed)
    assert cli.json(f"{backfill} --wait")["runs_created"] == 1


def test_the_list_of_targets_shows_that_the_last_check_failed():
    shown = {"verification_state": "verified", "verification_error": "HTTP 503", "held": False}
    shown |= {"failing_schedules": 0, "runs_in_retry": 0, "slowed_until": None}
    assert target._COLUMNS["STATE"](shown) == "verified, last check failed"
