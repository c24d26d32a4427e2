"""`duecourse bulk`."""

import time
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import (
    PAIR,
    ClientGroup,
    dry_run_option,
    idempotency_option,
    names_of,
    paging,
    several,
    until_option,
    yes_option,
)
from scheduler.cli.client.screen import Columns, Item, counted
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import to_instant
from schemas.errors import DuecourseError

POLL_S = 0.5
NAMES_SHOWN = 10
_DONE = {"pause": "Paused", "resume": "Resumed", "delete": "Deleted", "run": "Ran", "backfill": "Began to backfill"}
_COLUMNS: Columns = {
    "ID": "id",
    "ACTION": "action",
    "STATE": lambda job: f"{job['state']} {job['progress']:.0%}",
    "MATCHED": "matched",
    "CHANGED": "changed",
    "REFUSED": "refused",
    "STARTED": "created_at",
    "BY": lambda job: screen.abridged(job["created_by_name"] or job["created_by"], 60),
    "REASON": "reason",
}
_job_options = several(
    click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=names_of("schedules")),
    click.option("-l", "--label", "labels", type=PAIR, multiple=True, help="Only those with it. Repeatable."),
    click.option("--target", metavar="NAME", help="Only those with this target."),
    click.option("--pause-reason", metavar="TEXT", help="Only those that are paused with exactly this reason."),
    click.option("--pause-job", metavar="ID", help="Only those with the pause that this bulk job made."),
    click.option("-q", "--search", "q", metavar="TEXT", help="Only those whose name or description contains this."),
    click.option("--state", type=click.Choice(["live", "paused"]), help="Only those in this state."),
    click.option("--reason", help="Why, for whoever looks later."),
    click.option("--no-wait", is_flag=True, help="Do not follow a job that is still going."),
    dry_run_option,
    idempotency_option,
)
_id_argument = click.argument("job_id", metavar="ID")


@click.group(cls=ClientGroup)
def bulk() -> None:
    """Pause, resume, delete, run or backfill many schedules.

    A schedule must match all the names, labels and other filters that are given.

    \b
      duecourse bulk pause -l team=billing --reason INC-42
      duecourse bulk resume --pause-reason INC-42
    """


@bulk.command()
@_job_options
@until_option
def pause(session: Session, until: str | None, **flags: Any) -> None:
    """Pause the live schedules that match, and cancel their runs that still wait."""
    _start(session, {"action": "pause", "until": until}, flags)


@bulk.command()
@_job_options
@click.option("--catch-up", is_flag=True, help="Treat each pause as an outage, and queue the runs that it cancelled.")
def resume(session: Session, catch_up: bool, **flags: Any) -> None:
    """Resume the schedules that match.

    A pause that a bulk pause found in place stays, unless you give NAME, --pause-reason or --pause-job.
    The breaker's pauses stay, unless --pause-reason is breaker.
    """
    _start(session, {"action": "resume", "catch_up": catch_up}, flags)


@bulk.command()
@_job_options
@yes_option
def delete(session: Session, yes: bool, **flags: Any) -> None:
    """Delete the schedules that match. Their history stays."""
    body: dict[str, Any] = {"action": "delete"}
    if not (yes or flags["dry_run"] or flags["key"]):  # A repeat with a key must send the same request.
        count = session.api.post(session.path("bulk"), body | {"select": _selection(flags), "dry_run": True})["matched"]
        session.confirm(f"Delete {counted(count, 'schedule')}?", "nothing was deleted", yes)
        body["expect_matched"] = count
    elif not flags["dry_run"]:
        session.confirm("Delete all the schedules that match?", "nothing was deleted", yes)
    _start(session, body, flags)


@bulk.command()
@_job_options
def run(session: Session, **flags: Any) -> None:
    """Run each schedule that matches once, behind the runs that are on time."""
    _start(session, {"action": "run"}, flags)


@bulk.command()
@_job_options
@click.option("--from", "first", required=True, metavar="TIME", help="A time, a date, or an age such as 36h.")
@click.option("--to", "last", default="now", show_default=True, metavar="TIME", help="The same. It is included.")
@click.option("--allow-repeats", is_flag=True, help="After a restore, also run instants that may have run before it.")
def backfill(session: Session, first: str, last: str, allow_repeats: bool, **flags: Any) -> None:
    """Start a backfill of each schedule that matches.

    A time without an offset is in UTC.
    """
    period = {
        "from": to_instant(first, "UTC", "--from", ages=True),
        "to": to_instant(last, "UTC", "--to", ages=True, end=True),
    }
    _start(session, {"action": "backfill", **period, "allow_repeats": allow_repeats}, flags)


@bulk.command("list")
@paging(50)
def list_jobs(session: Session, **query: Any) -> None:
    """List the bulk jobs, newest first."""
    session.show_list(session.path("bulk"), _COLUMNS, "There are no bulk jobs.", **query)


@bulk.command()
@_id_argument
@click.option("--wait", is_flag=True, help="Show its progress until it ends.")
def show(session: Session, job_id: str, wait: bool) -> None:
    """Show how far a bulk job is."""
    job = session.api.get(session.path("bulk", job_id))
    if wait:
        _follow(session, job)
    else:
        session.show(job, _print_request_and_job)


@bulk.command()
@_id_argument
def cancel(session: Session, job_id: str) -> None:
    """Stop a bulk job. What it has done stays."""
    session.show(session.api.send("DELETE", session.path("bulk", job_id)).body, _print_job)


def _selection(flags: Item) -> dict[str, Any]:
    labels = dict(flags["labels"])
    if len(labels) < len(set(flags["labels"])):
        raise click.UsageError("a label is given with two values, and no schedule has both")
    filters = ("target", "pause_reason", "pause_job", "q", "state")
    select = {name: flags[name] for name in filters if flags[name] is not None}
    select |= {name: value for name, value in (("names", list(flags["names"])), ("labels", labels)) if value}
    if not select:
        raise click.UsageError("choose schedules by NAME, --label, --target or --pause-reason")
    return select


def _start(session: Session, body: dict[str, Any], flags: Item) -> None:
    path, body = session.path("bulk"), body | {"select": _selection(flags), "reason": flags["reason"]}
    if flags["dry_run"]:
        session.show(session.api.post(path, body | {"dry_run": True}), _print_estimate)
    elif flags["no_wait"]:
        session.show(session.api.post_once(path, body, flags["key"]), _print_job)
    else:
        _follow(session, session.api.post_once(path, body, flags["key"]))


def _follow(session: Session, job: Item) -> None:
    """Show the job once it has ended, and fail unless it did all that was asked."""
    try:
        with screen.progress() as update:
            while job["state"] == "running":
                update(f"{job['progress']:.0%} of {counted(job['matched'], 'schedule')}")
                time.sleep(POLL_S)
                job = session.api.get(session.path("bulk", job["id"]))
    except KeyboardInterrupt:
        screen.note(f"The job goes on. Stop it with `duecourse bulk cancel {job['id']}`")
        raise
    session.show(job, _print_job)
    if job["state"] != "done":
        raise DuecourseError(f"the job was {job['state']}")
    if missed := job["refused"] + len(job["unknown_names"]):
        raise DuecourseError(f"{counted(missed, 'schedule')} refused or could not be found")


def _print_request_and_job(job: Item) -> None:
    select = {name: value for name, value in job["select"].items() if value}
    screen.print_facts(
        [
            ("Started", f"{job['created_at']}, by {job['created_by_name'] or job['created_by']}"),
            ("Selection", screen.abridged(screen.json_line(select), 500)),
            ("Reason", job["reason"]),
        ]
    )
    _print_job(job)


def _print_job(job: Item) -> None:
    screen.say(f"{_DONE[job['action']]} {job['changed']:,} of {counted(job['matched'], 'schedule')}.")
    if job["runs_cancelled"]:
        screen.say(f"Cancelled {counted(job['runs_cancelled'], 'waiting run')}.")
    _print_exceptions(job)
    for refusal in job["refusals"][:NAMES_SHOWN]:
        screen.say(f"{refusal['name']}: {refusal['detail']}", "red")
    screen.say(f"The job {job['id']} is {job['state']}.")
    if job["action"] == "pause" and (job["changed"] or job["state"] == "running"):
        screen.say(f"Undo exactly this pause with `duecourse bulk resume --pause-job {job['id']}`")


def _print_estimate(estimate: Item) -> None:
    matched = estimate["matched"]
    screen.say(f"Dry run: would {estimate['action']} {estimate['changed']:,} of {counted(matched, 'schedule')}.")
    for each in estimate["pauses"]:
        reason = f"the reason {screen.abridged(each['reason'], 200)}" if each["reason"] else "no reason"
        screen.say(f"Would lift {counted(each['schedules'], 'pause')} with {reason}")
    _print_exceptions(estimate)
    for name in estimate["sample"][:NAMES_SHOWN]:
        screen.say(f"  {name}")
    if matched > NAMES_SHOWN:
        screen.say(f"  and {matched - NAMES_SHOWN:,} more")


def _print_exceptions(counts: Item) -> None:
    if not counts["matched"]:
        screen.note("No schedule matches. Check the spelling: labels and reasons must match exactly.")
    if counts["causes"]:
        screen.say("Not acted on: " + ", ".join(f"{count:,} {cause}" for cause, count in counts["causes"].items()))
    if "earlier_pause" in counts["causes"]:
        screen.say("An earlier pause is lifted only by NAME, --pause-reason or --pause-job.")
    if counts["unknown_names"]:
        screen.say("There is no schedule " + screen.abridged(", ".join(counts["unknown_names"]), 500), "red")
