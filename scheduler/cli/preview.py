"""`duecourse preview` and `duecourse zones`, which work from the installed rules."""

from datetime import UTC, datetime
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import ClientCommand
from scheduler.cli.client.definition_flags import fields_of, recurrence_of, recurrence_options
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import to_instant, zone_of
from scheduler.decisions.scheduling import preview as previews
from scheduler.recurrence import TZDATA_VERSION, zone_names
from schemas.errors import InvalidInput
from schemas.schedule_fields import MAX_OFFSET_DAYS

MAX_JITTER_S = 86_400


@click.command(cls=ClientCommand)
@click.argument("expression", nargs=-1)
@recurrence_options()
@click.option("--after", metavar="TIME", help="Show later instants.  [default: now]")
@click.option("-n", "--count", type=click.IntRange(1, 1000), default=10, show_default=True, help="How many.")
def preview(session: Session, expression: tuple[str, ...], after: str | None, count: int, **flags: Any) -> None:
    """Show when a recurrence fires. Only --calendar needs a server.

    \b
      duecourse preview '30 2 * * *' --zone America/New_York --after 2027-03-12
      duecourse preview '0 15 10 ? * 6L' --dialect quartz
      duecourse preview --every 90m --anchor 2027-01-01T00:00Z
    """
    if expression:
        if flags["cron"] or len(expression) > 6:
            raise click.UsageError("give one cron expression, in quotes so that the shell leaves its * alone")
        flags["cron"] = [" ".join(expression)]
    recurrence = recurrence_of(flags)
    terms = {"recurrence": recurrence, "count": count, **fields_of(flags, recurrence)}
    if after:
        terms["after"] = to_instant(after, zone_of(terms), "--after")
    answer = session.api.post(session.path("preview"), terms) if "calendars" in terms else _computed(terms)
    session.show(answer, lambda _: _print_preview(answer, bool(terms.get("jitter_s"))))


@click.command(cls=ClientCommand)
@click.argument("text", default="")
def zones(session: Session, text: str) -> None:
    """List the time zones, or those whose name contains TEXT."""
    names = [name for name in zone_names() if text.lower().replace(" ", "_") in name.lower()]
    if session.as_json:
        screen.print_json({"items": names, "next": None, "tzdata_version": TZDATA_VERSION})
    elif names:
        click.echo("\n".join(names))
    else:
        screen.note("No zone matches. Zones are named after large cities, as in Europe/Paris.")


def _computed(terms: dict[str, Any]) -> dict[str, Any]:
    """Compute locally what `POST /v1/preview` would return."""
    times = {name: datetime.fromisoformat(terms[name]) for name in ("after", "starts_at", "ends_at") if name in terms}
    jitter_s = terms.get("jitter_s", 0)
    if not isinstance(jitter_s, int) or jitter_s > MAX_JITTER_S:
        raise InvalidInput("--jitter", "must be whole seconds, up to a day")
    if terms.get("max_runs", 1) < 1:
        raise InvalidInput("--max-runs", "must be at least 1")
    if abs(terms.get("offset_days", 0)) > MAX_OFFSET_DAYS:
        raise InvalidInput("--offset-days", f"must be from -{MAX_OFFSET_DAYS} to {MAX_OFFSET_DAYS}")
    for name, moment in times.items():
        if not 1970 <= moment.year < 9000:
            raise InvalidInput(name, "must be between the years 1970 and 8999")
    return previews.preview(
        terms["recurrence"],
        terms.get("zone"),
        times.get("after") or datetime.now(UTC),
        terms["count"],
        starts_at=times.get("starts_at"),
        ends_at=times.get("ends_at"),
        max_runs=terms.get("max_runs"),
        jitter_s=jitter_s,
        on_excluded=terms.get("on_excluded", "skip"),
        offset_days=terms.get("offset_days", 0),
    ).to_json()


def _print_preview(answer: Item, jittered: bool) -> None:
    screen.say(answer["description"])
    columns: Columns = {
        "LOCAL": lambda each: f"{datetime.fromisoformat(each['local']):%a} {each['local'].replace('T', ' ')}",
        "UTC": "instant",
    }
    if any(each["moved_from"] for each in answer["details"]):
        columns = {**columns, "MOVED FROM": "moved_from"}
    if jittered:
        columns = {**columns, "DISPATCHED BY": "due_by"}
    if any(each["note"] for each in answer["details"]):
        columns = {**columns, "NOTE": "note"}
    if answer["details"]:
        screen.say()
        screen.print_table(answer["details"], columns)
    if answer["excluded"]:
        screen.say(f"Calendars exclude {screen.abridged(', '.join(answer['excluded']), 110)}")
    views.print_warnings(answer)
