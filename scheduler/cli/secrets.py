"""`duecourse secrets`."""

import sys

import click

from scheduler.cli.direct import with_resources


@click.group()
def secrets() -> None:
    """Work with what is encrypted at rest."""


@secrets.command()
def reencrypt() -> None:
    """Encrypt everything again with the first key of DUECOURSE_SECRET_KEYS.

    It is safe beside a running service and safe to repeat. It exits with 1 if a value opens with no key.
    """
    from scheduler.operations.reencryption import reencrypt_all

    tally = with_resources(reencrypt_all, needs_keys=True)
    click.echo(f"Re-encrypted {tally.resealed:,} values.")
    for place in tally.unreadable:
        click.echo(f"duecourse: left as it is, because no key of the ring opens it: {place}", err=True)
    sys.exit(1 if tally.unreadable else 0)
