"""`duecourse key` and `duecourse whoami`."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import ClientCommand, ClientGroup, ParsedType, paging
from scheduler.cli.client.screen import Columns
from scheduler.cli.client.session import Session
from scheduler.cli.files.times import parse_seconds, to_instant
from schemas.errors import InvalidInput
from schemas.times import format_instant

_COLUMNS: Columns = {
    "ID": "id",
    "SCOPE": "scope",
    "CREATED": "created_at",
    "EXPIRES": lambda key: "expired" if key["expired"] else key["expires_at"] or "never",
    "DESCRIPTION": "description",
}


def _expiry(text: str) -> str:
    if "-" in text:
        return to_instant(text, "UTC", "expires", end=True)
    if text.strip().isdigit():
        raise InvalidInput("expires", f"{text!r} needs a unit, as in {text.strip()}d")
    try:
        return format_instant(datetime.now(UTC) + timedelta(seconds=parse_seconds(text)))
    except OverflowError:
        raise InvalidInput("expires", f"{text!r} is outside the calendar") from None


@click.group(cls=ClientGroup)
def key() -> None:
    """Create and revoke a tenant's API keys."""


@key.command()
@click.option(
    "--scope", type=click.Choice(["read", "write"]), default="write", show_default=True, help="What it may do."
)
@click.option("--description", help="What it is for. The audit trail names it by this.")
@click.option("--expires", type=ParsedType("time", _expiry), help="A duration such as 90d, a date or a time, in UTC.")
def create(session: Session, scope: str, description: str | None, expires: str | None) -> None:
    """Create a key, and print it once.

    Only the key goes to standard output.
    """
    body = {"scope": scope, "description": description, "expires_at": expires}
    created = session.api.post_once(session.path("keys"), body, None)
    session.show(created, created["key"])
    if not session.as_json:
        screen.note(f"Keep this {scope} key of {session.tenant}: it is not shown again. Its id is {created['id']}")
        if created["expires_at"]:
            screen.note(f"It expires at {created['expires_at']}")


@key.command("list")
@paging(0)
def list_keys(session: Session, **query: Any) -> None:
    """List keys."""
    session.show_list(session.path("keys"), _COLUMNS, "There are no keys.", **query)


@key.command()
@click.argument("key_id", metavar="ID")
def revoke(session: Session, key_id: str) -> None:
    """Revoke a key, at once."""
    session.api.send("DELETE", session.path("keys", key_id))
    session.show({"deleted": key_id}, f"Revoked the key {key_id}.")


@click.command(cls=ClientCommand)
def whoami(session: Session) -> None:
    """Show which API is in use, and whose token this is."""
    identity = session.api.get("/v1/whoami")
    address = session.api.address
    facts = [("API", address.url), ("Named by", address.stack_file), ("Actor", identity["actor"])]
    facts += [("Name", identity["name"]), ("Expires", identity["expires_at"])]
    if len(identity["tenants"]) > 1:
        facts += [("Tenants", ", ".join(f"{tenant} ({scope})" for tenant, scope in identity["tenants"].items()))]
    else:
        scope = "operator" if identity["operator"] else identity["scope"]
        facts += [("Tenant", identity["tenant"] or "any"), ("Scope", scope)]
    session.show(identity | {"url": address.url}, lambda _: screen.print_facts(facts))
