"""`duecourse verify`, which reads the database directly."""

import json
import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

from scheduler.cli.direct import parse_since, with_resources
from schemas.times import format_instant

if TYPE_CHECKING:
    from scheduler.operations.transactions import Resources
    from scheduler.operations.verify import Finding

PROGRESS_EVERY_S = 2


@click.command()
@click.option("--tenant", help="Only this tenant.")
@click.option("--since", callback=parse_since, help="A time, a date, or an age such as 36h. Default: all of history.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def verify(tenant: str | None, since: datetime | None, as_json: bool) -> None:
    """Prove that every instant that was due has exactly one record.

    It recomputes the instants from versions, pauses and calendars, lists the faults, and exits with 1 if there are any.
    A long check reports its progress on standard error.
    """
    from scheduler.operations import verify as checking

    tally = checking.VerifyCounts()
    faults = []
    reported_at = time.monotonic()

    def report_progress(total: int) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= PROGRESS_EVERY_S:
            reported_at = time.monotonic()
            click.echo(f"{tally.schedules:,} of {total:,} schedules, {tally.records:,} records so far", err=True)

    def report(finding: "Finding") -> None:
        faults.append(fault := _described(finding))
        if not as_json:
            click.echo(_line(fault))

    async def check(resources: "Resources") -> None:
        async for finding in checking.verify(resources, tenant, since, tally, report_progress):
            report(finding)
        async with resources.database.connection() as conn:
            for finding in [] if tenant else await checking.verify_leases(conn):
                report(finding)

    with_resources(check)
    assert tally.since
    if as_json:
        click.echo(json.dumps({**vars(tally), "since": format_instant(tally.since), "faults": faults}))
    else:
        verdict = f"{len(faults):,} found" if faults else "every instant is accounted for"
        overdue = f" {tally.overdue:,} schedules are due and not decided yet." if tally.overdue else ""
        checked = f"Checked {tally.records:,} records of {tally.schedules:,} schedules"
        click.echo(f"{checked} since {format_instant(tally.since)}: {verdict}.{overdue}")
    sys.exit(1 if faults else 0)


def _described(finding: "Finding") -> dict[str, str | None]:
    kind, first, last, detail = finding.discrepancy
    return {
        "kind": kind,
        "tenant": finding.tenant_id,
        "schedule": finding.schedule,
        "from": format_instant(first) if first else None,
        "through": format_instant(last) if last else None,
        "detail": detail,
    }


def _line(fault: dict[str, str | None]) -> str:
    when = f" {fault['from']}" if fault["from"] else ""
    if fault["through"] != fault["from"]:
        when += f" through {fault['through']}"
    return f"{fault['kind']}: {fault['tenant']}/{fault['schedule']}{when}: {fault['detail']}"
