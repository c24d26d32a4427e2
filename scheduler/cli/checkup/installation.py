"""Judging the installation's shared settings and its clock. No I/O."""

from collections.abc import Iterator

from scheduler.cli.checkup.findings import Finding
from scheduler.cli.client.screen import Item, counted
from scheduler.decisions.installation.clock_steps import REMEDY, describe

CHECKS = ("settings", "clock step")


def judge_installation(installation: Item) -> Iterator[Finding]:
    for each in installation["disagreements"]:
        yield Finding("settings", each["status"], each["detail"], each["remedy"])
    if not installation["disagreements"]:
        yield Finding("settings", "ok", f"no disagreement; processes running: {len(installation['processes'])}")
    leases, positions = installation["leases_from_the_future"], installation["positions_from_the_future"]
    if step := installation["clock_step"]:
        yield Finding("clock step", "failed", f"{describe(step['step_s'])}, so nothing runs", REMEDY)
    elif leases or positions:
        detail = f"{counted(leases, 'lease')} and {counted(positions, 'schedule')} are from the future"
        yield Finding("clock step", "failed", detail, "a running worker repairs them within about a minute")
    else:
        yield Finding("clock step", "ok", "none stands, and nothing is from the future")
