"""`duecourse overview` and `duecourse dispatch`, for the operator."""

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import ClientCommand, ClientGroup
from scheduler.cli.client.screen import Columns, Item, counted
from scheduler.cli.client.session import Session
from scheduler.decisions.installation.clock_steps import alarm

MINUTES_SHOWN = 5
_MINUTE_COLUMNS: Columns = {
    "MINUTE": "minute",
    "RUNS": "runs",
    "LATE P50": lambda minute: _seconds(minute["lateness_p50_s"]),
    "LATE P99": lambda minute: _seconds(minute["lateness_p99_s"]),
}


@click.command(cls=ClientCommand)
def overview(session: Session) -> None:
    """Show workers, leases, lag and lateness. `duecourse doctor` judges them."""
    session.show(session.api.get("/v1/overview"), _print_overview)


@click.group(cls=ClientGroup)
def dispatch() -> None:
    """Hold or release the runs of all tenants. `duecourse target hold` holds one target's."""


@dispatch.command()
def hold(session: Session) -> None:
    """Make all runs wait. Instants are still decided."""
    if "tenant" in session.flags:
        raise click.UsageError("this holds every tenant, so it takes no --tenant; `target hold` holds less")
    session.show(session.api.post("/v1/dispatch/hold"), "All runs wait until `duecourse dispatch release`.")


@dispatch.command()
def release(session: Session) -> None:
    """Let the waiting runs go."""
    session.show(session.api.post("/v1/dispatch/release"), "Dispatch is released.")


def _seconds(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}s"


def _commands(seen: Item) -> str:
    read = f"last current at {seen['current_at']}" if seen["current_at"] else "never current"
    rejected = f"{seen['rejected_last_hour']:,} rejected in the last hour"
    return f"{seen['lag']:,} to apply when a reader last looked, {read}, {rejected}"


def _print_overview(seen: Item) -> None:
    outbox = seen["outbox"]
    oldest = f", the oldest {_seconds(outbox['oldest_age_s'])} old" if outbox["oldest_age_s"] is not None else ""
    leases = {owner["owner"]: len(owner["partitions"]) for owner in seen["lease_owners"]}
    screen.print_facts(
        [
            ("Version", f"{seen['version']}, schema {seen['schema_revision']}, tzdata {seen['tzdata_version']}"),
            ("Clock", alarm(step["step_s"]) if (step := seen.get("clock_step")) else "trusted"),
            ("Dispatch", "held" if seen["dispatch_held"] else "going"),
            *(
                ("Worker", f"{each['id']}, {counted(leases.get(each['id'], 0), 'partition')}")
                for each in seen["workers"]
            ),
            ("Unowned partitions", seen["unowned_partitions"]),
            ("Oldest due", _seconds(seen["oldest_due_age_s"]) or "nothing is overdue"),
            ("Outbox", counted(outbox["size"], "event") + oldest),
            ("Projection lag", {each["consumer_group"]: each["lag"] for each in seen["projections"]}),
            ("Commands", _commands(commands) if (commands := seen.get("commands")) else "off"),
        ]
    )
    if seen["series"]:
        screen.say()
        screen.print_table(seen["series"][-MINUTES_SHOWN:], _MINUTE_COLUMNS)
