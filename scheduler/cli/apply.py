"""`duecourse apply`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import PAIR, ClientCommand, dry_run_option
from scheduler.cli.client.exits import InputRefused
from scheduler.cli.client.screen import Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.schedule_file import Entry, read_schedules
from scheduler.cli.files.text import read_source, refuse_all
from scheduler.cli.files.times import zone_of
from schemas.schedule_fields import DEFAULTS, defaults_for

READ_SINGLY = 50  # beyond this many, listing all is quicker
_ITEM_FIELD = re.compile(r"schedules\[(\d+)\]\.?(.*)", re.DOTALL)
_NAMED = re.compile(r" \(schedule .*\)$", re.DOTALL)


@click.command(cls=ClientCommand)
@click.option(
    "-f",
    "--file",
    "files",
    required=True,
    multiple=True,
    type=click.Path(allow_dash=True, readable=False),
    help="YAML or JSON; - is standard input. Repeatable.",
)
@click.option("--prune", type=PAIR, multiple=True, help="Delete the unlisted schedules that have all these labels.")
@dry_run_option
def apply(session: Session, files: tuple[str, ...], prune: tuple[tuple[str, str], ...], dry_run: bool) -> None:
    """Make the schedules match a file, all or nothing, and print the difference.

    A field that the file leaves out returns to its default. `duecourse export` shows the format.

    \b
      duecourse apply -f schedules.yaml --prune team=data --dry-run
    """
    scope = dict(prune)
    if len(scope) < len(set(prune)):
        raise click.UsageError("--prune names one label with two values, and a schedule must match them all")
    entries = [entry for file in files for entry in read_schedules(read_source(file))]
    result = _send(session, entries, scope, dry_run=True)
    wanted = {entry.body["name"]: entry for entry in entries}
    before = _current(session, result["updated"])
    if not dry_run:
        result = _send(session, entries, scope, dry_run=False)
    session.show(result, lambda _: _print_difference(result, wanted, before))
    for name, warnings in result["warnings"].items():
        for warning in warnings:
            screen.note(f"warning: {name}: {warning}")
    outside = [name for name, entry in wanted.items() if not scope.items() <= entry.body.get("labels", {}).items()]
    if outside:
        names = screen.abridged(", ".join(outside), 200)
        screen.note(f"warning: these lack the labels of --prune, so they stay if they leave the file: {names}")


def _send(session: Session, entries: list[Entry], scope: dict[str, str], *, dry_run: bool) -> dict[str, Any]:
    body = {"schedules": [entry.body for entry in entries], "prune": {"labels": scope} if scope else None}
    path = session.path("apply")
    try:
        with screen.progress() as update:
            update(f"{'Checking' if dry_run else 'Saving'} {screen.counted(len(entries), 'schedule')}")
            return dict(session.api.post(path, body | {"dry_run": dry_run}))
    except InputRefused as refusal:
        refuse_all([_located(entries, field, cause) for field, cause in refusal.faults])
        raise


def _located(entries: list[Entry], field: str, cause: str) -> tuple[str, str]:
    found = _ITEM_FIELD.fullmatch(field)
    return entries[int(found[1])].fault(found[2], _NAMED.sub("", cause)) if found else (field, cause)


def _current(session: Session, names: Collection[str]) -> dict[str, Item]:
    if len(names) <= READ_SINGLY:
        return {name: session.api.get(session.path("schedules", name)) for name in names}
    return {each["name"]: each for each in session.read_pages(session.path("schedules"))["items"]}


def _print_difference(result: Item, wanted: Mapping[str, Entry], before: Mapping[str, Item]) -> None:
    for name in result["created"]:
        screen.say(f"+ {name}  {screen.abridged(views.rule_of(wanted[name].body), 80)}", "green")
    for name in result["updated"]:
        screen.say(f"~ {name}", "yellow")
        for field in result["changed"][name]:
            if name in before and (field in DEFAULTS or field == "recurrence"):
                body = wanted[name].body
                after = zone_of(body) if field == "zone" else body.get(field, defaults_for(body).get(field))
                screen.say(f"    {views.change_of(field, before[name][field], after)}")
    for action in ("paused", "resumed"):
        for name in result[action]:
            screen.say(f"~ {name}  {action}", "yellow")
    for name in result["deleted"]:
        screen.say(f"- {name}", "red")
    for name in result["past"]:
        screen.say(f"= {name}  past: its time is over, so applying it runs nothing")
    occasional = [kind for kind in ("paused", "resumed", "past") if result[kind]]
    counts = [f"{len(result[kind]):,} {kind}" for kind in ("created", "updated", "deleted", "unchanged", *occasional)]
    if result["runs_cancelled"]:
        counts.append(f"{screen.counted(result['runs_cancelled'], 'waiting run')} cancelled")
    screen.say(f"{'Dry run, nothing saved: ' if result['dry_run'] else ''}{', '.join(counts)}.")
