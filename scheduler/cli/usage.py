"""`duecourse usage`."""

import csv
import sys
from datetime import UTC, date, datetime
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import ClientCommand
from scheduler.cli.client.session import Session
from schemas.errors import NotFound
from schemas.vocabulary import USAGE_COLUMNS

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command(cls=ClientCommand)
@click.option("--from", "first", type=_DAY, metavar="DATE", help="The first day.  [default: the first of the month]")
@click.option("--to", "last", type=_DAY, metavar="DATE", help="The last day, which is included.")
@click.option("--all-tenants", is_flag=True, help="Every tenant, also deleted ones. It needs the operator's token.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(session: Session, first: datetime | None, last: datetime | None, all_tenants: bool, as_csv: bool) -> None:
    """Count runs and attempts by the UTC day of their instant."""
    if as_csv and session.as_json:
        raise click.UsageError("give only one of --csv and --json")
    since: date = first.date() if first else (last or datetime.now(UTC)).date().replace(day=1)
    period: dict[str, Any] = {"from": since, "to": last and last.date()}
    if all_tenants:
        answer = session.read_pages("/v1/usage", None, None, tenant=session.flags.get("tenant"), **period)
        items = answer["items"]
    else:
        try:
            answer = session.api.get(session.path("usage"), **period)
        except NotFound as error:
            raise NotFound(f"{error}. If it was purged, the operator can add --all-tenants") from None
        items = [{"tenant": session.tenant, **item} for item in answer["items"]]
    if session.as_json:
        screen.print_json(answer)
    elif as_csv:
        csv.writer(sys.stdout).writerows([USAGE_COLUMNS, *([item[name] for name in USAGE_COLUMNS] for item in items)])
    elif items:
        total = {"tenant": "", "day": "total"} | {name: sum(item[name] for item in items) for name in USAGE_COLUMNS[2:]}
        screen.print_table([*items, total], {name.upper(): name for name in USAGE_COLUMNS[0 if all_tenants else 1 :]})
    else:
        screen.note(f"There is nothing to count from {since}{f' to {last.date()}' if last else ' on'}.")
