"""`duecourse apply`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import PAIR, ClientCommand, dry_run_option
from scheduler.cli.client.differences import print_difference, print_warnings
from scheduler.cli.client.exits import InputRefused
from scheduler.cli.client.screen import Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.environment import resolve_references
from scheduler.cli.files.schedule_file import Sections, read_sections
from scheduler.cli.files.text import read_source, refuse_all

READ_SINGLY = 50  # beyond this many, listing all is quicker
_ITEM_FIELD = re.compile(r"(targets|calendars|schedules)\[(\d+)\]\.?(.*)", re.DOTALL)
_NAMED = re.compile(r" \((target|calendar|schedule) (?!.* \((target|calendar|schedule) ).*\)$", re.DOTALL)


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
@click.option("--prune-targets", is_flag=True, help="Delete the targets that `targets:` does not list.")
@click.option("--prune-calendars", is_flag=True, help="Delete the calendars that `calendars:` does not list.")
@click.option("--plan", metavar="ID", help="From a dry run. Change nothing if that plan has changed since.")
@dry_run_option
def apply(
    session: Session,
    files: tuple[str, ...],
    prune: tuple[tuple[str, str], ...],
    prune_targets: bool,
    prune_calendars: bool,
    plan: str | None,
    dry_run: bool,
) -> None:
    """Make schedules, targets and calendars match a file, all or nothing, and print the difference.

    A field that the file leaves out returns to its default. A secret can be {env: NAME}, which is read from the
    environment. `duecourse export --all` shows the format.

    \b
      duecourse apply -f schedules.yaml --prune team=data --dry-run
    """
    labels = dict(prune)
    if len(labels) < len(set(prune)):
        raise click.UsageError("--prune names one label with two values, and a schedule must match them all")
    if plan == "":
        raise click.UsageError("--plan is empty; give the plan that a dry run printed")
    sections = read_sections(*map(read_source, files))
    entries = [entry for listed in sections.values() for entry in listed]
    if variables := resolve_references(entries, session.api.address.token):
        screen.note(f"From the environment: {screen.abridged(', '.join(variables), 2000)}")
    scope = {"labels": labels, "targets": prune_targets, "calendars": prune_calendars}
    options = {"prune": {key: value for key, value in scope.items() if value} or None} | (
        {"plan": plan} if plan else {}
    )

    result = planned = _send(session, sections, options, dry_run=True)
    before = _current(session, result["updated"])
    if not dry_run:
        result = _send(session, sections, options, dry_run=False)
    wanted = {entry.body["name"]: entry.body for entry in sections.get("schedules", ())}
    session.show(result, lambda _: print_difference(result, planned, wanted, before))
    print_warnings(result)
    if outside := [name for name, body in wanted.items() if not labels.items() <= body.get("labels", {}).items()]:
        names = screen.abridged(", ".join(outside), 200)
        screen.note(f"warning: these lack the labels of --prune, so they stay if they leave the file: {names}")
    if dry_run and not session.as_json:
        screen.note(f"To apply only this plan, replace --dry-run with --plan {result['plan']}")


def _send(session: Session, sections: Sections, options: Mapping[str, Any], *, dry_run: bool) -> dict[str, Any]:
    body = {section: [entry.body for entry in entries] for section, entries in sections.items()}
    counts = [screen.counted(len(items), section.removesuffix("s")) for section, items in body.items()]
    path = session.path("apply")
    try:
        with screen.progress() as update:
            update(f"{'Checking' if dry_run else 'Saving'} {', '.join(counts)}")
            return dict(session.api.post(path, {**body, **options, "dry_run": dry_run}))
    except InputRefused as refusal:
        refuse_all([_located(sections, field, cause) for field, cause in refusal.faults])
        raise


def _located(sections: Mapping[Any, Any], field: str, cause: str) -> tuple[str, str]:
    found = _ITEM_FIELD.fullmatch(field)
    return sections[found[1]][int(found[2])].fault(found[3], _NAMED.sub("", cause)) if found else (field, cause)


def _current(session: Session, names: Collection[str]) -> dict[str, Item]:
    if len(names) <= READ_SINGLY:
        return {name: session.api.get(session.path("schedules", name)) for name in names}
    return {each["name"]: each for each in session.read_pages(session.path("schedules"))["items"]}
