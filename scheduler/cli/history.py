"""`duecourse schedule explain`, `schedule versions` and `audit`."""

from itertools import zip_longest
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import ClientCommand, names_of, paging, period, schedule_name
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import to_instant
from schemas.schedule_fields import DEFAULTS

_AUDIT_COLUMNS: Columns = {
    "AT": "at",
    "ACTOR": "actor",
    "NAME": lambda entry: screen.abridged(entry["actor_name"] or "", 60),
    "ACTION": "action",
    "SUBJECT": "subject",
    "DETAIL": lambda entry: screen.abridged(screen.shown(_told(entry["detail"])), 120),
}


@click.command(cls=ClientCommand)
@schedule_name
@click.argument("time", required=False)
@click.option("--at", metavar="TIME", help="The same as the argument TIME.")
@click.option("--to", metavar="TIME", help="The end of a range that starts at TIME. It is included.")
@paging(50)
def explain(session: Session, name: str, time: str | None, at: str | None, to: str | None, **page: Any) -> None:
    """Say what happened at a time, on a day or in a range, and why.

    TIME is an instant such as 2027-03-14T07:30Z, or a date or a wall time in the schedule's zone.
    For a one-off it may be left out.
    """
    asked = time or at or session.api.get(session.path("schedules", name))["recurrence"].get("at")
    if not asked or (time and at):
        raise click.UsageError("give one time or date, as in `duecourse schedule explain NAME 2027-03-14`")
    asked, to = (to_instant(each, "UTC", "at") if each == "now" else each for each in (asked, to))
    if to is None and len(str(asked).strip()) > len("2027-03-14"):
        session.show(session.api.get(session.path("schedules", name, "explain"), at=asked), _print_explanation)
    else:
        path = session.path("schedules", name, "explanations")
        query: dict[str, Any] = page | {"from": asked, "to": to}
        session.show(session.read_pages(path, page_size=100, **query), _print_range)


@click.command(cls=ClientCommand)
@schedule_name
@paging(20)
def versions(session: Session, name: str, limit: int, cursor: str | None) -> None:
    """List a schedule's versions, and what each changed."""
    path = session.path("schedules", name, "versions")
    if session.as_json:
        screen.print_json(session.read_pages(path, limit, cursor))
        return
    found = session.read_pages(path, limit and limit + 1, cursor)["items"]
    for version, older in list(zip_longest(found, found[1:]))[: limit or None]:
        author = version["created_by_name"] or version["created_by"]
        screen.say(f"Version {version['version']}, {version['created_at']}, by {author}", "cyan")
        screen.say(f"  {version['summary']}")
        for field in ("recurrence", *DEFAULTS) if older else ():
            if screen.json_line(older[field]) != screen.json_line(version[field]):
                screen.say(f"  {views.change_of(field, older[field], version[field])}")


@click.command(cls=ClientCommand)
@click.argument("name", required=False, shell_complete=names_of("schedules"))
@click.option("--actor", help="An actor, or the whole of a person's name or a key's description.")
@click.option("--action", help="Such as key.create, or key for every action on keys.")
@period()
@paging(50)
def audit(session: Session, name: str | None, **query: Any) -> None:
    """List who changed what, in the tenant or in the schedule NAME."""
    path = session.path("audit") if name is None else session.path("schedules", name, "audit")
    empty = "No change matches." + (" --actor takes a whole name, such as an email address." if query["actor"] else "")
    session.show_list(path, _AUDIT_COLUMNS, empty, **query)


def _print_explanation(explanation: Item) -> None:
    screen.say(explanation["summary"])
    screen.say()
    screen.print_facts(
        [
            ("Verdict", explanation["verdict"]),
            ("Instant before", explanation["before"]),
            ("Instant after", explanation["after"]),
        ]
    )
    if explanation["run"]:
        screen.say()
        views.print_run(explanation["run"])


def _print_range(found: Item) -> None:
    if found["summary"]:
        screen.say(found["summary"])
    for entry in found["items"]:
        screen.say(f"{entry['local']}  {entry['verdict']}  {entry['run_id'] or ''}".rstrip(), "cyan")
        screen.say(f"  {entry['summary']}")
    if found["next"]:
        screen.note(screen.MORE)


def _told(detail: Any) -> Any:
    if not isinstance(detail, dict):
        return detail
    return {name: value for name, value in detail.items() if value not in (None, [], {})}
