"""`duecourse tenant`, for the operator."""

import sys
from collections.abc import Callable
from typing import Any, get_args

import click

from scheduler.cli.client import screen, views
from scheduler.cli.client.commands import PAST_TIME, ClientGroup, F, paging, several, yes_option
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session, tenant_path
from schemas.errors import DuecourseError, InvalidInput
from schemas.vocabulary import Status

LIMITS = ("quota_triggers", "quota_dispatch_per_s", "quota_inflight", "catchup_rate_pct")
GRANTS = ("topics", "commands", "hosts")
_COLUMNS: Columns = {
    "ID": "id",
    "STATUS": "status",
    "BARRED": "barred",
    "LIMITS": lambda shown: _set_limits(shown["limits"]),
    "ADMINS": "admin_emails",
}
_id_argument = click.argument("tenant_id", metavar="ID")
_limit_options = several(
    click.option("--quota-triggers", type=int, metavar="N", help="The most schedules."),
    click.option("--quota-dispatch-per-s", type=int, metavar="N", help="The most runs started in a second."),
    click.option("--quota-inflight", type=int, metavar="N", help="The most runs at once."),
    click.option("--catchup-rate-pct", type=int, metavar="N", help="The share of the rate for catch-up and backfill."),
)
_setting_options = several(
    click.option("--admin-email", "admin_emails", multiple=True, metavar="ADDRESS", help="Repeatable."),
    _limit_options,
    click.option("--grant-topic", "topics", multiple=True, metavar="TOPIC", help="For queue targets. Repeatable."),
    click.option("--grant-command", "commands", multiple=True, metavar="NAME", help="For exec targets. Repeatable."),
    click.option("--grant-host", "hosts", multiple=True, metavar="HOST", help="Verifies URLs there. Repeatable."),
)


def _field(_ctx: click.Context, _param: click.Parameter, names: tuple[str, ...]) -> list[str]:
    return [name.replace("-", "_") for name in names]


def _unset_option(fields: tuple[str, ...]) -> Callable[[F], F]:
    choice = click.Choice([field.replace("_", "-") for field in fields])
    return click.option("--unset", multiple=True, type=choice, callback=_field, help="Repeatable.")


@click.group(cls=ClientGroup, context_settings={"token_normalize_func": lambda word: word.replace("_", "-")})
def tenant() -> None:
    """Create tenants, and set their quotas and grants. It needs the operator's token."""


@tenant.command()
@_id_argument
@_setting_options
def create(session: Session, tenant_id: str, **flags: Any) -> None:
    """Create a tenant."""
    body: dict[str, Any] = {"grants": {grant: flags.pop(grant) for grant in GRANTS}}
    session.show(session.create(f"tenant {tenant_id}", tenant_path(tenant_id), body | _named(flags)), _print_tenant)


@tenant.command("list")
@click.argument("q", metavar="[PART_OF_ID]", required=False)
@click.option("--status", type=click.Choice(get_args(Status)), help="Only tenants with this status.")
@paging(0)
def list_tenants(session: Session, **query: Any) -> None:
    """List tenants."""
    none = "There are no tenants. Make one with `duecourse tenant create`."
    session.show_list("/v1/tenants", _COLUMNS, "No tenant matches." if query["q"] or query["status"] else none, **query)


@tenant.command()
@click.argument("tenant_id", metavar="[ID]", required=False)
def show(session: Session, tenant_id: str | None) -> None:
    """Show a tenant, its limits and its use."""
    session.show(session.api.get(session.path() if tenant_id is None else tenant_path(tenant_id)), _print_tenant)


@tenant.command()
@_id_argument
@_setting_options
@click.option("--revoke-topic", multiple=True, metavar="TOPIC", help="Repeatable.")
@click.option("--revoke-command", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--revoke-host", multiple=True, metavar="HOST", help="Repeatable.")
@_unset_option((*LIMITS, "admin_emails"))
def update(session: Session, tenant_id: str, unset: list[str], **flags: Any) -> None:
    """Change only what is named.

    Grants add to the stored ones, and --admin-email replaces the addresses.
    """
    if not unset and not _named(flags):
        raise click.UsageError("name something to change, such as --quota-triggers")
    path = tenant_path(tenant_id)
    _, current, etag = session.api.send("GET", path)
    grants = {}
    revoked_hosts = _granted_hosts(flags.pop("revoke_host"), current["grants"]["hosts"])
    revocations = (flags.pop("revoke_topic"), flags.pop("revoke_command"), revoked_hosts)
    for grant, revoked in zip(GRANTS, revocations, strict=True):
        granted = dict.fromkeys([*current["grants"][grant], *flags.pop(grant)])
        grants[grant] = [each for each in granted if each not in revoked]
    body = {limit: current[limit] for limit in LIMITS} | {"admin_emails": current["operator_admin_emails"]}
    body |= dict.fromkeys(unset) | _named(flags) | {"grants": grants}
    session.show(session.api.send("PUT", path, body, headers={"If-Match": etag}).body, _print_tenant)


@tenant.command()
@_id_argument
@yes_option
def delete(session: Session, tenant_id: str, yes: bool) -> None:
    """Stop a tenant for good, and purge its data."""
    path = tenant_path(tenant_id)
    if not yes and not sys.stdin.isatty():
        raise click.UsageError(f"this purges all data of {tenant_id} for good; pass --yes to confirm")
    if not yes and click.prompt("This purges all its data for good. Type the tenant's id", err=True) != tenant_id:
        raise DuecourseError("nothing was deleted")
    session.delete(f"the tenant {tenant_id}", path, yes=True)


@tenant.command()
@_id_argument
@click.argument("status", type=click.Choice(["active", "suspended", "deleted"]))
@click.option("--reason", help="Why.")
@click.option(
    "--occurred-at",
    type=PAST_TIME,
    help="When a suspension begins or ends. Older platform events are then ignored.  [default: now]",
)
def status(session: Session, tenant_id: str, **body: str | None) -> None:
    """Repair the status that platform events set."""
    session.show(session.api.send("PUT", tenant_path(tenant_id, "status"), body).body, _print_tenant)


@tenant.command()
@_id_argument
@click.option("--enabled/--disabled", default=None, help="Whether its schedules may run.")
@click.option("--version", "entitlement_version", type=int, metavar="N", help="Only later versions then apply.")
@_limit_options
@click.option("--verdict", type=click.Choice(["ok", "exceeded"]), help="The quota verdict.")
@click.option("--reason", help="The reason for the verdict.")
@_unset_option((*LIMITS, "verdict"))
def entitlement(session: Session, tenant_id: str, unset: list[str], **flags: Any) -> None:
    """Repair the entitlement that platform events set.

    Only what is named changes. A limit that is unset is the tenant's own again.
    """
    named = _named(flags)
    if not named and not unset:
        raise click.UsageError("name something to change, such as --enabled; `duecourse tenant show` shows it")
    _, current, etag = session.api.send("GET", tenant_path(tenant_id))
    stored = current["entitlement"]
    limits = {limit: value for limit, value in stored["limits"].items() if limit not in unset}
    limits |= {limit: named.pop(limit) for limit in LIMITS if limit in named}
    if "verdict" in unset or "verdict" in named:
        stored |= {"verdict": None, "reason": None}
    body = stored | named | {"limits": limits}
    path = tenant_path(tenant_id, "entitlement")
    session.show(session.api.send("PUT", path, body, headers={"If-Match": etag}).body, _print_tenant)


def _granted_hosts(typed: tuple[str, ...], granted: list[str]) -> list[str]:
    """Return the granted entries that were typed in any spelling. Revoking must not seem to work when it did not."""
    from scheduler.targets.hosts import normal_entry

    entries = [normal_entry(host, "--revoke-host") for host in typed]
    if unknown := [entry for entry in entries if entry not in granted]:
        raise InvalidInput("--revoke-host", f"{unknown[0]} is not one of the granted entries: {screen.shown(granted)}")
    return entries


def _named(flags: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in flags.items() if value is not None and value != ()}


def _set_limits(limits: Item) -> dict[str, int]:
    return {limit: value for limit, value in limits.items() if value is not None}


def _print_tenant(shown: Item) -> None:
    entitled = shown["entitlement"]
    version = "" if entitled["entitlement_version"] is None else f", version {entitled['entitlement_version']}"
    screen.print_facts(
        [
            ("Tenant", shown["id"]),
            ("Status", views.with_cause(shown["status"], shown["status_reason"])),
            ("Entitlement", ("enabled" if entitled["enabled"] else "disabled") + version),
            ("Verdict", entitled["verdict"] and views.with_cause(entitled["verdict"], entitled["reason"])),
            ("Nothing runs", shown["barred"]),
            ("Limits", _set_limits(shown["limits"])),
            ("Use", shown["use"]),
            ("Admins", shown["admin_emails"]),
            ("Topics", shown["grants"]["topics"]),
            ("Commands", shown["grants"]["commands"]),
            ("Hosts", shown["grants"]["hosts"]),
        ]
    )
