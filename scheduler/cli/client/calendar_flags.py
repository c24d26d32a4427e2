"""The flags and files that give a calendar's content."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import ParsedType, several
from scheduler.cli.client.exits import InputRefused
from scheduler.cli.client.screen import Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.text import BadFile, Source, decode, read_bytes
from schemas.errors import InvalidInput

CONTENT: dict[str, Any] = {
    **{field: [] for field in ("dates", "ranges", "weekly", "holidays", "working_dates")},
    **{"names": {}, "covers_until": None, "description": None},
}
_SHOWN_ONLY = (
    *("name", "revision", "created_at", "updated_at"),
    *("coming_holidays", "holidays_versions", "last_date", "warnings"),
)
_DOCUMENT = re.compile(rf"""\A\s*[{{\[]|^\s*["']?({"|".join(CONTENT)}|market)["']? *:(\s|$)""", re.MULTILINE)
_FILE_FLAGS = {"date_order": "with --date-order day-first or month-first", "date_column": "with --date-column"}


def _range(text: str) -> dict[str, str]:
    first, dots, last = text.partition("..")
    if not dots:
        raise InvalidInput("range", "write a range as FROM..TO, such as 2027-08-02..2027-08-13")
    return {"from": first, "to": last}


def _window(text: str) -> dict[str, Any]:
    if (found := re.fullmatch(r"([A-Za-z,]+)(?: +([0-9:]+)-([0-9:]+))?", text.strip())) is None:
        raise InvalidInput("weekly", "write a window as sat,sun or as 'mon,tue 22:00-06:00'")
    return {"days": found[1].split(","), "from": found[2], "to": found[3]}


def _source(kind: str, text: str) -> dict[str, Any]:
    place, *categories = (part.strip() for part in text.split("+"))
    if "," in text:
        raise InvalidInput(kind, "repeat the flag for each place, and add a category with +, as in SE+bank")
    code, *subdivision = re.split(r"[-/:]", place, maxsplit=1)
    source = {kind: code, "subdivision": "".join(subdivision), "categories": categories}
    return {field: value for field, value in source.items() if value}


def source_text(source: Item) -> str:
    """Return a source of holidays as the flags write it."""
    place = [source.get("country") or source.get("market"), source.get("subdivision")]
    return "+".join(["-".join(filter(None, place)), *(source.get("categories") or ())])


content_options = several(
    click.option("--date", "dates", multiple=True, metavar="DATE[=NAME]", help="A whole day. Repeatable."),
    click.option(
        "--range", "ranges", multiple=True, type=ParsedType("from..to", _range), help="Dates or times. Repeatable."
    ),
    click.option("--weekly", multiple=True, type=ParsedType("window", _window), help="sat,sun or 'fri 22:00-06:00'."),
    click.option(
        "--holidays",
        multiple=True,
        type=ParsedType("country", lambda text: _source("country", text)),
        help="A country's holidays: US, GB-ENG or SE+bank. Repeatable.",
    ),
    click.option(
        "--market",
        "markets",
        multiple=True,
        type=ParsedType("code", lambda text: _source("market", text)),
        help="A market's holidays, such as XNYS. Repeatable.",
    ),
    click.option(
        "--working-date", "working_dates", multiple=True, metavar="DATE", help="A day that is not excluded. Repeatable."
    ),
    click.option("--covers-until", metavar="DATE", help="No dates are missing up to this one."),
    click.option("--description", help="For people."),
    click.option(
        "-f", "--file", type=click.Path(allow_dash=True), help="An .ics file, a list of dates, or YAML or JSON."
    ),
    click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="How the list means 03/04."),
    click.option("--date-column", metavar="TITLE", help="The list's column of dates, if it has several."),
)


@dataclass
class Named:
    """The fields that a command names."""

    fields: dict[str, Any]
    day_names: dict[str, str]  # from `--date` or a file of dates

    def applied_to(self, stored: Item, *, add: bool = False) -> dict[str, Any]:
        """Return the stored fields with these in their place, or with these added."""
        body = dict(stored)
        for field, value in self.fields.items():
            known = body.get(field)
            if add and isinstance(value, list) and isinstance(known, list):
                value = known + [each for each in value if each not in known]
            elif add and isinstance(value, dict) and isinstance(known, dict):
                value = known | value
            body[field] = value
        if "names" not in self.fields and isinstance(dates := body.get("dates"), list):
            removed = set(stored.get("dates", ())).difference(map(str, dates))
            body["names"] = {day: name for day, name in stored.get("names", {}).items() if day not in removed}
        if self.day_names and isinstance(names := body.get("names") or {}, dict):
            body["names"] = names | self.day_names
        return body


def named_by(session: Session, flags: dict[str, Any]) -> Named:
    """Read `content_options`. A flag replaces the field of a YAML file, and adds to what a file of dates gives."""
    given: dict[str, Any] = {
        field: list(value) if isinstance(value, tuple) else value for field, value in flags.items()
    }
    file, order, column = given.pop("file"), given.pop("date_order"), given.pop("date_column")
    given["holidays"] += given.pop("markets")
    dates = [text.partition("=") for text in given["dates"]]
    given["dates"] = [day for day, _, _ in dates]
    fields = {field: value for field, value in given.items() if value not in (None, [])}
    names = {day: name for day, _, name in dates if name}
    if not file:
        return Named(fields, names)
    name, raw = read_bytes(file)
    if Path(name).suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadFile(name, 'is a workbook; save its sheet as CSV in UTF-8, which Excel calls "CSV UTF-8"')
    # Dates are ASCII in every code page, so a file of them loses at most some names, and a note says so.
    source = decode(name, raw, errors="replace")
    if _is_document(source):
        return Named(_read_document(decode(name, raw)) | fields, names)
    found = _read_dates(session, source, order and order.replace("-", "_"), column)
    listed = {field: found[field] + fields.get(field, []) for field in ("dates", "ranges") if found[field]}
    return Named(fields | listed, found["names"] | names)


def _is_document(source: Source) -> bool:
    suffix = Path(source.name).suffix.lower()
    return suffix in (".yaml", ".yml", ".json") or (
        suffix not in (".ics", ".csv") and bool(_DOCUMENT.search(source.text))
    )


def _read_document(source: Source) -> dict[str, Any]:
    from scheduler.cli.files.documents import read_documents

    documents = read_documents(source)
    if len(documents) != 1 or not documents[0].members():
        raise source.fault(None, f"expected one mapping, with any of {', '.join(CONTENT)}")
    return {field: node.as_text() for field, node in documents[0].members().items() if field not in _SHOWN_ONLY}


def _read_dates(session: Session, source: Source, order: str | None, column: str | None) -> Item:
    body = {"text": source.text, "date_order": order, "date_column": column}
    try:
        found: Item = session.api.post(session.path("calendar-files"), body)
    except InputRefused as refusal:
        if not refusal.faults:
            raise
        field, cause = refusal.faults[0]
        raise source.fault(None, f"{cause}, {_FILE_FLAGS[field]}" if field in _FILE_FLAGS else cause) from None
    for note in found["notes"]:
        screen.note(f"note: {source.name}: {note}")
    return found
