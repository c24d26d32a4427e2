"""`duecourse tzdata`."""

import json
from typing import TYPE_CHECKING

import click

from scheduler.cli.direct import with_resources
from schemas.times import format_instant

if TYPE_CHECKING:
    from scheduler.operations.transactions import Resources


@click.group()
def tzdata() -> None:
    """Work with the time-zone rules."""


@tzdata.command()
@click.option("--tenant", help="Only this tenant.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def diff(tenant: str | None, as_json: bool) -> None:
    """List the schedules whose next instant the installed tzdata moves.

    Run it from the new release before its workers start: they recompute these instants. It changes nothing.
    """
    from scheduler.operations.tzdata_updates import pending_moves
    from scheduler.recurrence import TZDATA_VERSION

    async def find(resources: "Resources") -> list[dict[str, str | None]]:
        return [
            {
                "tenant": move.tenant_id,
                "schedule": move.name,
                "zone": move.zone,
                "computed_by": move.computed_by,
                "from": format_instant(move.before),
                "to": format_instant(move.after) if move.after else None,
            }
            async for move in pending_moves(resources.database, tenant)
        ]

    moves = with_resources(find)
    if as_json:
        click.echo(json.dumps({"tzdata_version": TZDATA_VERSION, "moves": moves}))
        return
    for move in moves:
        where = f"{move['tenant']}/{move['schedule']} ({move['zone']})"
        click.echo(f"{where}: {move['from']} under tzdata {move['computed_by']} moves to {move['to'] or 'no instant'}")
    click.echo(f"tzdata {TZDATA_VERSION} moves the next instant of {len(moves):,} schedules.")
