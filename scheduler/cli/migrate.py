"""`duecourse migrate`."""

import click

from scheduler.settings import load_settings
from scheduler.storage import schema


@click.command()
def migrate() -> None:
    """Bring the database to the current schema. It is safe to run twice at once."""
    revision = schema.migrate(load_settings().dsn())
    click.echo(f"The database is at schema {revision}.")
