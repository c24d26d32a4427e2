"""`duecourse calendar`."""

from collections.abc import Iterable
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.calendar_flags import CONTENT, content_options, named_by, source_text
from scheduler.cli.client.commands import ClientGroup, dry_run_option, names_of, paging, yes_option
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session

_COLUMNS: Columns = {
    "NAME": "name",
    "DATES": lambda shown: len(shown["dates"]),
    "RANGES": lambda shown: len(shown["ranges"]),
    "WEEKLY": lambda shown: len(shown["weekly"]),
    "HOLIDAYS": lambda shown: ",".join(map(source_text, shown["holidays"])) or None,
    "LAST DATE": lambda shown: f"{shown.get('last_date', '-')}{' (runs out)' if shown['warnings'] else ''}",
    "DESCRIPTION": lambda shown: screen.abridged(shown.get("description") or "-", 80),
}
_REVISION_COLUMNS: Columns = {
    "REVISION": "revision",
    "FROM": "updated_at",
    "UNTIL": lambda shown: shown.get("superseded_at"),
    **{title: _COLUMNS[title] for title in ("DATES", "RANGES", "WEEKLY", "HOLIDAYS", "DESCRIPTION")},
}
_MOVE_COLUMNS: Columns = {
    "SCHEDULE": "schedule_name",
    "INSTANT": lambda move: "..".join(dict.fromkeys([move["original"], move["through"]])),
    "RUNS NOW": lambda move: move["before"] or "skipped",
    "WOULD RUN": lambda move: (move["after"] or "skipped") + (" (kept: the new time has passed)" * move["kept"]),
}
_name_argument = click.argument("name", shell_complete=names_of("calendars"))


@click.group(cls=ClientGroup)
def calendar() -> None:
    """Keep the times at which schedules do not run. A schedule names one with --calendar."""


@calendar.command()
@click.argument("name")
@content_options
def create(session: Session, name: str, **flags: Any) -> None:
    """Create a calendar.

    \b
      duecourse calendar create holidays --date 2027-12-25 --range 2027-08-02..2027-08-13 --weekly sat,sun
      duecourse calendar create uk --holidays GB-ENG --weekly sat,sun
      duecourse calendar create closures -f closures.ics
    """
    body = named_by(session, flags).applied_to({})
    session.show(session.create(f"calendar {name}", session.path("calendars", name), body), _print)


@calendar.command("list")
@paging(0)
def list_calendars(session: Session, **query: Any) -> None:
    """List calendars."""
    session.show_list(session.path("calendars"), _COLUMNS, "There are no calendars.", **query)


@calendar.command()
@_name_argument
def show(session: Session, name: str) -> None:
    """Show a calendar."""
    session.show(session.api.get(session.path("calendars", name)), _print)


@calendar.command()
@_name_argument
@content_options
@click.option("--add", is_flag=True, help="Add to the stored lists, rather than replace them.")
@click.option("--unset", multiple=True, type=click.Choice(list(CONTENT)), help="Empty a field. Repeatable.")
@dry_run_option
def update(session: Session, name: str, add: bool, unset: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Replace only the fields that are named. The coming runs of its schedules move, and --dry-run lists them."""
    named = named_by(session, flags)
    if not named.fields and not unset:
        raise click.UsageError("name something to change, such as --date")
    path = session.path("calendars", name)
    _, current, etag = session.api.send("GET", path)
    body = {field: empty if field in unset else current.get(field, empty) for field, empty in CONTENT.items()}
    body = named.applied_to(body, add=add)
    answer = session.api.send("PUT", path, body, query={"dry_run": dry_run or None}, headers={"If-Match": etag})
    session.show(answer.body, _print_edit if dry_run else _print)


@calendar.command()
@_name_argument
@paging(20)
def revisions(session: Session, name: str, **query: Any) -> None:
    """List a calendar's revisions, newest first. --json shows their content."""
    session.show_list(session.path("calendars", name, "revisions"), _REVISION_COLUMNS, "There are none.", **query)


@calendar.command()
@_name_argument
@yes_option
def delete(session: Session, name: str, yes: bool) -> None:
    """Delete a calendar that no schedule uses."""
    session.delete(f"the calendar {name}", session.path("calendars", name), yes)


def _print_edit(edit: Item) -> None:
    screen.say(f"Dry run: the calendar would be {edit['outcome']}.")
    if edit["moves"]:
        screen.print_table(edit["moves"], _MOVE_COLUMNS)
    if edit["truncated"]:
        screen.note(f"{edit['schedules']:,} schedules use it, and more runs may change than are listed.")
    elif not edit["moves"]:
        screen.say("No coming run changes.")


def _window_text(window: Item) -> str:
    hours = f" {window.get('from') or '00:00'}-{window.get('to') or '24:00'}"
    return ",".join(window["days"]) + ("" if hours == " 00:00-24:00" else hours)


def _days(days: Iterable[str], names: Item) -> list[str]:
    return [f"{day} ({names[day]})" if day in names else day for day in days]


def _print(shown: Item) -> None:
    coming = shown.get("coming_holidays", {})
    sources = zip(shown["holidays"], shown.get("holidays_versions", ()), strict=False)
    screen.print_facts(
        [
            ("Name", shown["name"]),
            ("Description", shown.get("description")),
            ("Dates", _days(shown["dates"], shown["names"])),
            ("Ranges", [f"{each['from']}..{each['to']}" for each in shown["ranges"]]),
            ("Weekly", "; ".join(map(_window_text, shown["weekly"]))),
            ("Holidays", [f"{source_text(source)} (holidays {version})" for source, version in sources]),
            ("Coming", _days(coming, coming | shown["names"])),
            ("Working dates", shown["working_dates"]),
            ("Last date", shown.get("last_date")),
            ("Revision", f"{shown['revision']}, saved {shown['updated_at']}"),
        ]
    )
    views.print_warnings(shown)
