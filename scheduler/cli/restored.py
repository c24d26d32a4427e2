"""`duecourse restored`, which works on the database directly."""

from datetime import datetime

import click

from scheduler.cli.direct import parse_since, with_resources
from schemas.times import format_instant


@click.command()
@click.option(
    "--stopped-at",
    callback=parse_since,
    metavar="TIME",
    help="When the old database last ran, as a time or an age such as 2h. If in doubt, choose later. Default: now.",
)
def restored(stopped_at: datetime | None) -> None:
    """Prepare a restored database, before any worker starts.

    It holds all dispatch. Every instant between the backup and --stopped-at may have run, so each runs again under
    its old id, whatever its missed_policy. Later instants are missed, as after any outage.
    """
    from scheduler.operations.restores import prepare_restored_database

    through, schedules = with_resources(lambda resources: prepare_restored_database(resources, stopped_at))
    click.echo(
        f"Dispatch is held. {schedules:,} schedules were due between the backup and {format_instant(through)}, "
        "and will run those instants under their old ids."
    )
