"""`duecourse backfill`."""

import time
from typing import Any

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import ClientGroup, dry_run_option, idempotency_option, paging, schedule_name
from scheduler.cli.client.screen import Columns, Item, counted
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import to_instant
from schemas.errors import DuecourseError

POLL_S = 0.5
BAR_WIDTH = 24
_COLUMNS: Columns = {
    "ID": "id",
    "FROM": "from",
    "TO": "to",
    "STATE": "state",
    "PROGRESS": lambda job: f"{job['progress']:.0%}",
    "RUNS": "runs_created",
    "FAILED": "runs_failed",
    "ALREADY RAN": "already_ran",
}
_id_argument = click.argument("backfill_id", metavar="ID")
_wait_option = click.option("--wait", is_flag=True, help="Show its progress until all its runs are made.")


@click.group(cls=ClientGroup)
def backfill() -> None:
    """Run a schedule's past instants that never ran."""


@backfill.command()
@schedule_name
@click.option("--from", "first", required=True, metavar="TIME", help="A time, a date, or an age such as 36h.")
@click.option("--to", "last", default="now", show_default=True, metavar="TIME", help="The same. It is included.")
@click.option("--allow-repeats", is_flag=True, help="After a restore, also run instants that may have run before it.")
@dry_run_option
@_wait_option
@idempotency_option
def start(
    session: Session, name: str, first: str, last: str, allow_repeats: bool, dry_run: bool, wait: bool, key: str | None
) -> None:
    """Run the past instants that never ran.

    A time without an offset is in the schedule's zone.
    """
    path = session.path("schedules", name)
    zone = session.api.get(path)["zone"]
    body = {
        "from": to_instant(first, zone, "--from", ages=True),
        "to": to_instant(last, zone, "--to", ages=True, end=True),
        "allow_repeats": allow_repeats,
    }
    if dry_run:
        estimate = session.api.post(f"{path}/backfills", body | {"dry_run": True})
        session.show(estimate, _print_estimate)
        views.print_warnings(estimate)
        return
    job = session.api.post_once(f"{path}/backfills", body, key)
    views.print_warnings(job)
    if wait:
        _follow(session, name, job)
    else:
        session.show(job, f"Started the backfill. Follow it with `duecourse backfill show {name} {job['id']} --wait`")


@backfill.command("list")
@schedule_name
@paging(50)
def list_backfills(session: Session, name: str, **query: Any) -> None:
    """List a schedule's backfills, newest first."""
    session.show_list(session.path("schedules", name, "backfills"), _COLUMNS, "There are no backfills.", **query)


@backfill.command()
@schedule_name
@_id_argument
@_wait_option
def show(session: Session, name: str, backfill_id: str, wait: bool) -> None:
    """Show how far a backfill is."""
    job = session.api.get(session.path("schedules", name, "backfills", backfill_id))
    if wait:
        _follow(session, name, job)
    else:
        session.show(job, _print_backfill)


@backfill.command()
@schedule_name
@_id_argument
def cancel(session: Session, name: str, backfill_id: str) -> None:
    """Stop a backfill from making more runs."""
    path = session.path("schedules", name, "backfills", backfill_id)
    session.show(session.api.send("DELETE", path).body, _print_backfill)


def _follow(session: Session, name: str, job: Item) -> None:
    try:
        with screen.progress() as update:
            while job["state"] == "running":
                bar = "#" * round(job["progress"] * BAR_WIDTH)
                update(f"[{bar:-<{BAR_WIDTH}}] {job['progress']:.0%}, {counted(job['runs_created'], 'run')}")
                time.sleep(POLL_S)
                job = {**job, **session.api.get(session.path("schedules", name, "backfills", job["id"]))}
    except KeyboardInterrupt:
        screen.note(f"The backfill goes on. Stop it with `duecourse backfill cancel {name} {job['id']}`")
        raise
    session.show(job, _print_backfill)
    if job["state"] != "done":
        raise DuecourseError(f"the backfill was {job['state']}")


def _print_backfill(job: Item) -> None:
    screen.print_facts(
        [
            ("Backfill", job["id"]),
            ("Schedule", job["schedule_name"]),
            ("Range", f"{job['from']} through {job['to']}"),
            ("State", f"{job['state']}, {job['progress']:.0%}"),
            ("Done through", job["done_through"]),
            ("Runs made", job["runs_created"]),
            ("Runs failed", job.get("runs_failed") or None),
            ("Already ran", job["already_ran"]),
            ("Started", f"{job['created_at']}, by {job.get('created_by_name') or job['created_by']}"),
            ("Finished", job["finished_at"]),
        ]
    )


def _print_estimate(estimate: Item) -> None:
    would = ("at least " if estimate["truncated"] else "") + counted(estimate["would_run"], "instant")
    screen.say(f"Dry run: {would} would run, and {estimate['already_ran']:,} ran already.")
    for instant in estimate["sample"]:
        screen.say(f"+ {instant}", "green")
    if estimate["would_run"] > len(estimate["sample"]):
        screen.say("+ and later ones", "green")
