"""`duecourse run`."""

import time
from typing import Any, get_args

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.address import setting
from scheduler.cli.client.commands import LABEL_FILTER, ClientGroup, idempotency_option, names_of, paging, period
from scheduler.cli.client.screen import Item
from scheduler.cli.client.session import Session, checked_path
from schemas.errors import DuecourseError
from schemas.free_text import MAX_CAUSE_LENGTH, storable
from schemas.vocabulary import Cause, Origin, RunState

POLL_S = 0.5
run_id_argument = click.argument("run_id", metavar="ID")
wait_option = click.option("--wait", is_flag=True, help="Wait for the run's end, and exit with 1 unless it succeeds.")


@click.group(cls=ClientGroup)
def run() -> None:
    """See runs, and cancel, redrive, dismiss or report on one. `duecourse schedule run` starts one."""


@run.command("list")
@click.argument("name", metavar="[SCHEDULE]", required=False, shell_complete=names_of("schedules"))
@click.option("--schedule", metavar="NAME", shell_complete=names_of("schedules"), help="The same as the argument.")
@click.option("--state", type=click.Choice(get_args(RunState)), help="Only runs in this state.")
@click.option("--cause", type=click.Choice(get_args(Cause)), metavar="CAUSE", help="Such as missed or rejected.")
@click.option("--origin", type=click.Choice(get_args(Origin)), help="Only runs that came about so.")
@click.option("--target", metavar="NAME", shell_complete=names_of("targets"), help="Only runs for this target.")
@click.option("-l", "--label", type=LABEL_FILTER, multiple=True, help="A label of the schedule. All must match.")
@period()
@paging(50)
def list_runs(session: Session, name: str | None, schedule: str | None, **query: Any) -> None:
    """List runs, newest first."""
    if name is not None and schedule is not None:
        raise click.UsageError("name the schedule once")
    name = schedule if name is None else name
    if name is None or query["label"]:
        path, query["schedule"] = session.path("runs"), name
    else:
        path = session.path("schedules", name, "runs")
    session.show_list(path, views.RUN_COLUMNS, "No run matches.", **query)


@run.command()
@run_id_argument
@wait_option
def show(session: Session, run_id: str, wait: bool) -> None:
    """Show a run and its attempts. Its id is enough: no tenant is needed."""
    found = session.api.get(checked_path("/v1/runs", run_id))
    session.tenant = found["tenant"]
    if wait:
        wait_for_end(session, found)
    else:
        session.show(found, views.print_run)


@run.command()
@run_id_argument
def cancel(session: Session, run_id: str) -> None:
    """Cancel a run that is still open."""
    session.show(session.api.post(_action_path(session, run_id, "cancel")), _print_state)


@run.command()
@run_id_argument
@wait_option
@idempotency_option
def redrive(session: Session, run_id: str, wait: bool, key: str | None) -> None:
    """Deliver a failed or cancelled run again, under the same id."""
    redriven = session.api.post_once(_action_path(session, run_id, "redrive"), {}, key)
    if wait:
        wait_for_end(session, redriven)
    else:
        session.show(redriven, _print_state)


@run.command()
@run_id_argument
@click.option("--reason", help="Why, for the audit trail.")
def dismiss(session: Session, run_id: str, reason: str | None) -> None:
    """Take a dead letter off the list. `run redrive` can still deliver it."""
    dismissed = session.api.post(_action_path(session, run_id, "dismiss"), {"reason": reason})
    session.show(dismissed, f"Dismissed the run {dismissed['id']}")


@run.command()
@run_id_argument
@click.argument("state", type=click.Choice(["succeeded", "failed"]))
@click.option("--cause", help="Why it ended so.")
def outcome(session: Session, run_id: str, state: str, cause: str | None) -> None:
    """Report how a run ended.

    A job may use the token of its delivery, along with --tenant.
    """
    body = {"state": state, "cause": cause and storable(cause, MAX_CAUSE_LENGTH)}
    session.show(session.api.post(_action_path(session, run_id, "outcome"), body), _print_state)


@run.command()
@run_id_argument
def heartbeat(session: Session, run_id: str) -> None:
    """Report that a run still works. Exits with 1 if it should stop."""
    reply = session.api.post(_action_path(session, run_id, "heartbeat"))
    deadline = f" Report again by {reply['deadline']}." if reply["deadline"] else ""
    session.show(reply, f"The run is {views.with_cause(reply['state'], reply['cause'])}.{deadline}")
    if reply["cancelled"]:
        raise DuecourseError("the run was cancelled or replaced, so its job should stop")


def wait_for_end(session: Session, latest: Item) -> None:
    with screen.progress() as update:
        while latest["state"] in ("pending", "running"):
            update(f"The run is {latest['state']}, after {screen.counted(len(latest['attempts']), 'attempt')}")
            time.sleep(POLL_S)
            latest = session.api.get(session.path("runs", latest["id"]))
    session.show(latest, views.print_run)
    if latest["state"] != "succeeded":
        raise DuecourseError(f"the run ended as {views.with_cause(latest['state'], latest['cause'])}")


def _action_path(session: Session, run_id: str, action: str) -> str:
    """Return the route of an action on a run: in the tenant that was named, or else in the run's own."""
    if not setting(session.flags, "tenant"):
        session.tenant = session.api.get(checked_path("/v1/runs", run_id))["tenant"]
    return session.path("runs", run_id, action)


def _print_state(changed: Item) -> None:
    screen.say(f"The run {changed['id']} is now: {views.with_cause(changed['state'], changed['cause'])}")
