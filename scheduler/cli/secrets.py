"""`duecourse secrets`."""

import sys
from typing import TYPE_CHECKING

import click

from scheduler.cli.direct import with_resources

if TYPE_CHECKING:
    from scheduler.operations.reencryption import ReencryptionCounts
    from scheduler.operations.transactions import Resources


@click.group()
def secrets() -> None:
    """Work with what is encrypted at rest."""


@secrets.command()
def reencrypt() -> None:
    """Encrypt everything again with the first key of DUECOURSE_SECRET_KEYS.

    It is safe beside a running service and safe to repeat. It exits with 1 if a value cannot be decrypted, and
    changes nothing while a running process lacks the first key, or none writes with it.
    """
    from scheduler.operations.installation import admit_writing_key
    from scheduler.operations.reencryption import reencrypt_all

    async def admit_and_reencrypt(resources: "Resources") -> "ReencryptionCounts":
        async with resources.database.connection() as conn:
            await admit_writing_key(conn, resources.key_ring.ids[0], "operator", await resources.clock.now(conn))
        return await reencrypt_all(resources)

    counts = with_resources(admit_and_reencrypt, needs_keys=True)
    click.echo(f"Re-encrypted {counts.reencrypted:,} values.")
    for place in counts.unreadable:
        click.echo(f"duecourse: left as it is, because no key in DUECOURSE_SECRET_KEYS decrypts it: {place}", err=True)
    sys.exit(1 if counts.unreadable else 0)


@secrets.command()
@click.argument("key_id")
@click.confirmation_option(prompt="What this key encrypts stays unreadable until it is back. Go on?")
def forget(key_id: str) -> None:
    """Let processes start without a key that is lost for good, with an audit entry.

    Schedules and targets whose values it encrypts count as damaged until their owners save them again.
    """
    from scheduler.operations.installation import forget_key

    async def record(resources: "Resources") -> int:
        async with resources.database.connection() as conn:
            return await forget_key(conn, key_id, "operator", await resources.clock.now(conn))

    click.echo(f"Forgot the key {key_id}, which encrypts {with_resources(record):,} stored values.")
