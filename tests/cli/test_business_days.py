"""The manual's page on business days, run as it is written."""

import re

from tests.support.processes import CHECKOUT

PAGE = (CHECKOUT / "docs" / "business-days.md").read_text(encoding="utf-8")


def test_the_manuals_commands_print_what_it_shows(cli, call):
    printed = []
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", PAGE, re.DOTALL):
        if kind == "sh":
            printed = [cli(line.removeprefix("duecourse ")).stdout for line in block.splitlines()]
        else:
            assert block in printed[-1]
    dry_run, _, revisions = printed
    assert "Dry run: the calendar would be updated." in dry_run
    assert [line.split()[0] for line in revisions.splitlines()] == ["REVISION", "2", "1"]

    coming = call("GET", "/schedules/close-books")["next_run_at"]
    assert (
        f"close-books  {coming[:8]}01T09:00:00Z  {coming}"
        in cli(f"calendar update uk --add --date {coming[:10]} --dry-run").stdout
    )
    (cli.folder / "all.yaml").write_text(exported := cli("export").stdout)
    assert "on_excluded: previous" in exported and "offset_days: 2" in exported
    assert cli.json("apply -f all.yaml")["unchanged"] == ["close-books", "payroll"]
