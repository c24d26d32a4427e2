"""`duecourse commands`."""

from typing import Any

import click

from scheduler.cli.client.commands import ClientGroup, paging
from scheduler.cli.client.screen import Columns
from scheduler.cli.client.session import Session

_COLUMNS: Columns = {
    "AT": "rejected_at",
    "RECORD": lambda command: f"{command['topic']}/{command['partition']}@{command['offset']}",
    "ID": "id",
    "TYPE": "type",
    "SCHEDULE": "schedule_name",
    "CAUSE": "cause",
}


@click.group(cls=ClientGroup)
def commands() -> None:
    """List the commands from Kafka that were rejected."""


@commands.command()
@click.option("--all-tenants", is_flag=True, help="For the operator: every tenant's, and those of no known tenant.")
@paging(50)
def rejected(session: Session, all_tenants: bool, **query: Any) -> None:
    """List the commands that were refused or could not be read, newest first. None of them changed anything.

    RECORD is where to find the command in Kafka, as topic/partition@offset.
    """
    if all_tenants and "tenant" in session.flags:
        raise click.UsageError("give --tenant or --all-tenants, not both")
    path = "/v1/rejected-commands" if all_tenants else session.path("rejected-commands")
    columns: Columns = {"TENANT": "tenant_id", **_COLUMNS} if all_tenants else _COLUMNS
    session.show_list(path, columns, "No command was rejected.", **query)
