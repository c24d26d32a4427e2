"""`duecourse bulk`, and a pause that ends by itself."""

import re

from scheduler.cli.client.exits import Exit


def test_bulk_commands_count_first_report_unknown_names_and_never_select_everything(cli, call):
    for name in ("a", "b"):
        call("PUT", f"/schedules/{name}", {"recurrence": {"cron": "0 0 1 1 *"}, "labels": {"team": "web"}})
    assert "would delete 2 of 2 schedules" in cli("bulk delete -l team=web --dry-run").stdout
    cli("bulk delete", code=Exit.USAGE)
    cli("bulk delete -l team=web -l team=data", code=Exit.USAGE)
    assert "select.target" in cli("bulk delete -l team=web --target ''", code=Exit.INVALID).stderr

    undo = re.search("`duecourse (.*)`", cli("bulk pause -l team=web").stdout)[1]
    assert "Would lift 2 pauses with no reason" in cli(f"{undo} --dry-run").stdout
    assert "Resumed 2 of 2 schedules." in cli(undo).stdout
    shown = cli(f"bulk show {undo.split()[-1]}").stdout
    assert "by operator" in shown and "web" in shown
    assert "No schedule matches" in cli("bulk pause -l team=wbe").stderr
    assert "operator" in cli("bulk list").stdout

    assert "There is no schedule c" in cli("bulk pause a c --until 2h", code=Exit.FAILURE).stdout
    assert "Paused until" in cli("schedule show a").stdout
    assert "Paused b until 2040-01-01T09:00:00" in cli("schedule pause b --until 2040-01-01T09:00").stdout
    assert "paused_until" in cli("export b").stdout
    assert cli.json("bulk backfill -l team=web --from 1h")["changed"] == 2
    assert "Deleted 2 of 2 schedules." in cli("bulk delete -l team=web").stdout
