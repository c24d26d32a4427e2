"""`duecourse calendar`."""

import re
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import ClientGroup, ParsedType, names_of, paging, several, yes_option
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.text import read_source
from schemas.errors import InvalidInput

CONTENT: dict[str, Any] = {
    "dates": [],
    "ranges": [],
    "weekly": [],
    "working_dates": [],
    "names": {},
    "description": None,
}
_SHOWN_ONLY = ("name", "revision", "created_at", "updated_at")


def _range(text: str) -> dict[str, str]:
    first, dots, last = text.partition("..")
    if not dots:
        raise InvalidInput("range", "write a range as FROM..TO, such as 2027-08-02..2027-08-13")
    return {"from": first, "to": last}


def _window(text: str) -> dict[str, Any]:
    if (found := re.fullmatch(r"([A-Za-z,]+)(?: +([0-9:]+)-([0-9:]+))?", text.strip())) is None:
        raise InvalidInput("weekly", "write a window as sat,sun or as 'mon,tue 22:00-06:00'")
    return {"days": found[1].split(","), "from": found[2], "to": found[3]}


_COLUMNS: Columns = {
    "NAME": "name",
    "DATES": lambda shown: len(shown["dates"]),
    "RANGES": lambda shown: len(shown["ranges"]),
    "WEEKLY": lambda shown: len(shown["weekly"]),
    "DESCRIPTION": lambda shown: screen.abridged(shown.get("description") or "-", 80),
}
_name_argument = click.argument("name", shell_complete=names_of("calendars"))
_content_options = several(
    click.option("--date", "dates", multiple=True, metavar="DATE", help="A whole day. Repeatable."),
    click.option(
        "--range", "ranges", multiple=True, type=ParsedType("from..to", _range), help="Dates or times. Repeatable."
    ),
    click.option("--weekly", multiple=True, type=ParsedType("window", _window), help="sat,sun or 'fri 22:00-06:00'."),
    click.option("--description", help="For people."),
    click.option("-f", "--file", type=click.Path(allow_dash=True), help="YAML or JSON with the same fields."),
)


@click.group(cls=ClientGroup)
def calendar() -> None:
    """Keep the times at which schedules do not run. A schedule names one with --calendar."""


@calendar.command()
@click.argument("name")
@_content_options
def create(session: Session, name: str, file: str | None, **flags: Any) -> None:
    """Create a calendar.

    \b
      duecourse calendar create holidays --date 2027-12-25 --range 2027-08-02..2027-08-13 --weekly sat,sun
    """
    session.show(session.create(f"calendar {name}", session.path("calendars", name), _named(file, flags)), _print)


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
@_content_options
@click.option("--add", is_flag=True, help="Add the dates, ranges and windows to the stored ones.")
@click.option("--unset", multiple=True, type=click.Choice(list(CONTENT)), help="Empty a field. Repeatable.")
def update(session: Session, name: str, file: str | None, add: bool, unset: tuple[str, ...], **flags: Any) -> None:
    """Replace only the fields that are named."""
    named = _named(file, flags)
    if not named and not unset:
        raise click.UsageError("name something to change, such as --date")
    path = session.path("calendars", name)
    _, current, etag = session.api.send("GET", path)
    body = {field: empty if field in unset else current.get(field, empty) for field, empty in CONTENT.items()}
    for field, value in named.items():
        adding = add and isinstance(value, list) and isinstance(body.get(field), list)
        body[field] = body[field] + [each for each in value if each not in body[field]] if adding else value
    session.show(session.api.send("PUT", path, body, headers={"If-Match": etag}).body, _print)


@calendar.command()
@_name_argument
@yes_option
def delete(session: Session, name: str, yes: bool) -> None:
    """Delete a calendar that no schedule uses."""
    session.delete(f"the calendar {name}", session.path("calendars", name), yes)


def _named(file: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    named = _read(file) if file else {}
    given = {field: value for field, value in flags.items() if value not in (None, ())}
    return named | {field: list(value) if isinstance(value, tuple) else value for field, value in given.items()}


def _read(file: str) -> dict[str, Any]:
    from scheduler.cli.files.documents import read_documents

    source = read_source(file)
    documents = read_documents(source)
    if len(documents) != 1 or not documents[0].members():
        raise source.fault(None, f"expected one mapping, with any of {', '.join(CONTENT)}")
    return {field: node.as_text() for field, node in documents[0].members().items() if field not in _SHOWN_ONLY}


def _window_text(window: Item) -> str:
    hours = f" {window.get('from') or '00:00'}-{window.get('to') or '24:00'}"
    return ",".join(window["days"]) + ("" if hours == " 00:00-24:00" else hours)


def _print(shown: Item) -> None:
    screen.print_facts(
        [
            ("Name", shown["name"]),
            ("Description", shown.get("description")),
            ("Dates", shown["dates"]),
            ("Ranges", [f"{each['from']}..{each['to']}" for each in shown["ranges"]]),
            ("Weekly", "; ".join(map(_window_text, shown["weekly"]))),
            ("Revision", f"{shown['revision']}, saved {shown['updated_at']}"),
        ]
    )
