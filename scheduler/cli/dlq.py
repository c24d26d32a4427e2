"""`duecourse dlq`."""

import math
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import ClientGroup, dry_run_option, names_of, paging, period, several, yes_option
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session
from schemas.errors import DuecourseError

_COLUMNS: Columns = {
    "ID": "id",
    "SCHEDULE": "schedule_name",
    "SCHEDULED": "scheduled_at",
    "TARGET": "target",
    "CAUSE": "cause",
    "LAST ERROR": lambda run: screen.abridged(views.last_error(run) or "-", 100),
}
_filter_options = several(
    click.option("--target", metavar="NAME", shell_complete=names_of("targets"), help="Only this target's runs."),
    click.option("--schedule", metavar="NAME", shell_complete=names_of("schedules"), help="Only this schedule's runs."),
    period(),
)


@click.group(cls=ClientGroup)
def dlq() -> None:
    """List, redrive and dismiss dead letters: the runs that could not be delivered."""


@dlq.command("list")
@_filter_options
@paging(50)
def list_dead_letters(session: Session, **query: Any) -> None:
    """List dead letters, newest first."""
    first: dict[str, Any] = query | {"limit": 1}
    if query["target"] and not session.read_pages(session.path("dead-letters"), **first)["items"]:
        _require_target(session, query["target"])
    session.show_list(session.path("dead-letters"), _COLUMNS, "There are no dead letters.", **query)


@dlq.command()
@_filter_options
@click.option("--include-paused", is_flag=True, help="Also the undelivered runs that a pause cancelled.")
@dry_run_option
def redrive(session: Session, dry_run: bool, include_paused: bool, **filters: str | None) -> None:
    """Deliver the matching dead letters again. `run redrive` takes one.

    Exits with 1 if some cannot be delivered, such as those of an unverified target. The others are still redriven.
    """
    path, body = session.path("redrive"), filters | {"include_paused": include_paused}
    answer = session.api.post(path, body | {"dry_run": True})
    if not answer["count"] and not answer["refused"]:
        _require_target(session, filters["target"])
    if dry_run:
        session.show(answer, f"Dry run: {_how_many(answer, 'run')} would be redriven.")
        _print_refusals(answer, "would be refused")
        return
    if answer["count"]:
        # Runs that fail again match again, so the work is bounded by what there is now.
        there = _count(session, filters, include_paused) if answer["more"] else answer["count"]
        answer = _repeat(session, path, body, there)
    session.show(answer | {"dry_run": False}, f"Redrove {screen.counted(answer['count'], 'run')}.")
    if answer["more"]:
        screen.note("More runs match. Repeat this once the redriven runs have gone out.")
    _print_refusals(answer, "refused")
    if refused := sum(refusal["count"] for refusal in answer["refused"]):
        raise DuecourseError(f"{screen.counted(refused, 'run')} could not be redriven")


@dlq.command()
@_filter_options
@click.option("--reason", help="Why, for the audit trail.")
@dry_run_option
@yes_option
def dismiss(session: Session, reason: str | None, dry_run: bool, yes: bool, **filters: str | None) -> None:
    """Take the matching dead letters off the list. `run dismiss` takes one.

    Their records stay, and `run redrive` can still deliver each.
    """
    path, body = session.path("dismiss"), filters | {"reason": reason}
    answer = session.api.post(path, body | {"dry_run": True})
    if not answer["count"]:
        _require_target(session, filters["target"])
    matching = _how_many(answer, "dead letter")
    if dry_run:
        session.show(answer, f"Dry run: {matching} would be dismissed.")
        return
    if answer["count"]:
        session.confirm(f"Dismiss {matching}?", "nothing was dismissed", yes)
        answer = _repeat(session, path, body)
    session.show(answer | {"dry_run": False}, f"Dismissed {screen.counted(answer['count'], 'dead letter')}.")


def _require_target(session: Session, name: str | None) -> None:
    """Fail if the named target does not exist, so that a mistyped name does not look like an empty list."""
    if name:
        session.api.get(session.path("targets", name))


def _repeat(session: Session, path: str, body: Item, most: float = math.inf) -> dict[str, Any]:
    """Repeat a bulk request until it is done or has taken `most` runs. Return the last response and the total."""
    total = 0
    with screen.progress() as update:
        while True:
            answer = session.api.post_once(path, body, None)
            total += answer["count"]
            update(f"{screen.counted(total, 'run')} so far")
            if not answer["more"] or not answer["count"] or total >= most:
                return {**answer, "count": total}


def _count(session: Session, filters: dict[str, Any], include_paused: bool) -> int:
    """Return an upper bound of the runs that a bulk redrive can take now."""
    count = len(session.read_pages(session.path("dead-letters"), **filters)["items"])
    if include_paused:
        scope = ("schedules", filters["schedule"]) if filters["schedule"] else ()
        paused = session.read_pages(
            session.path(*scope, "runs"), cause="paused", since=filters["since"], until=filters["until"]
        )
        count += sum(filters["target"] in (None, run["target"]) for run in paused["items"])
    return count


def _how_many(answer: Item, noun: str) -> str:
    return ("at least " if answer["more"] else "") + screen.counted(answer["count"], noun)


def _print_refusals(answer: Item, verb: str) -> None:
    for refusal in answer["refused"]:
        screen.note(f"{screen.counted(refusal['count'], 'run')} {verb} ({refusal['cause']}): {refusal['detail']}")
