"""`duecourse dlq`."""

from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import ClientGroup, dry_run_option, names_of, paging, period
from scheduler.cli.client.screen import Columns
from scheduler.cli.client.session import Session

_COLUMNS: Columns = {
    "ID": "id",
    "SCHEDULE": "schedule_name",
    "SCHEDULED": "scheduled_at",
    "TARGET": "target",
    "CAUSE": "cause",
    "LAST ERROR": lambda run: screen.abridged(views.last_error(run) or "-", 100),
}
_target_option = click.option("--target", metavar="NAME", shell_complete=names_of("targets"), help="Only its runs.")


@click.group(cls=ClientGroup)
def dlq() -> None:
    """List and redrive dead letters: the runs that could not be delivered."""


@dlq.command("list")
@_target_option
@period()
@paging(50)
def list_dead_letters(session: Session, **query: Any) -> None:
    """List dead letters, newest first."""
    session.show_list(session.path("dead-letters"), _COLUMNS, "There are no dead letters.", **query)


@dlq.command()
@_target_option
@period()
@dry_run_option
def redrive(session: Session, dry_run: bool, **filters: str | None) -> None:
    """Deliver the matching dead letters again. `run redrive` takes one."""
    path = session.path("redrive")
    matching = session.api.post(path, filters | {"dry_run": True})
    if dry_run:
        would = ("at least " if matching["more"] else "") + screen.counted(matching["count"], "run")
        session.show(matching, f"Dry run: {would} would be redriven.")
        return
    # Runs that fail again match again, so the work is bounded by what there is now.
    there = _count(session, filters) if matching["more"] else matching["count"]
    total = 0
    with screen.progress() as update:
        while True:
            answer = session.api.post_once(path, filters, None)
            total += answer["count"]
            update(f"Redriven {total:,} of {there:,}")
            if not answer["more"] or not answer["count"] or total >= there:
                break
    session.show(answer | {"count": total}, f"Redrove {screen.counted(total, 'run')}.")
    if answer["more"]:
        screen.note("More dead letters match. Repeat this once the redriven runs have gone out.")


def _count(session: Session, filters: dict[str, Any]) -> int:
    return len(session.gather(session.path("dead-letters"), **filters)["items"])
