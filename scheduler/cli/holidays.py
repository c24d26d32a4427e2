"""`duecourse holidays`."""

from importlib.metadata import version
from typing import TYPE_CHECKING

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import several
from scheduler.cli.client.screen import Item
from scheduler.cli.direct import with_resources
from schemas.times import format_instant

if TYPE_CHECKING:
    from scheduler.operations.holiday_updates import HolidayUpdate
    from scheduler.operations.transactions import Resources

_MAX_DAYS_SHOWN = 10
_options = several(
    click.option("--tenant", help="Only this tenant."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
)


@click.group()
def holidays() -> None:
    """Bring the dates of the installed `holidays` package into calendars."""


@holidays.command()
@_options
def diff(tenant: str | None, as_json: bool) -> None:
    """List the days that the package would add or remove, and the runs that would change. It saves nothing."""
    _run(tenant, as_json, saves=False)


@holidays.command()
@_options
def update(tenant: str | None, as_json: bool) -> None:
    """Give each calendar that `diff` lists a new revision, which moves coming runs as any edit does."""
    _run(tenant, as_json, saves=True)


def _run(tenant: str | None, as_json: bool, *, saves: bool) -> None:
    from scheduler.operations import holiday_updates

    async def find(resources: "Resources") -> list[Item]:
        found: list[Item] = []
        async for each in holiday_updates.pending_updates(resources, tenant):
            if saves and not each.fault:
                await holiday_updates.apply(resources, each)
            found.append(_as_item(each))
            if not as_json:
                _print(found[-1])
        return found

    calendars, installed = with_resources(find), version("holidays")
    changed = sum(not each["fault"] for each in calendars)
    if as_json:
        screen.print_json({"holidays_version": installed, "calendars": calendars}, indent=False)
    else:
        verb = "changed" if saves else "would change"
        click.echo(f"holidays {installed} {verb} {screen.counted(changed, 'calendar')}.")
    if changed < len(calendars):
        raise SystemExit(1)


def _as_item(update: "HolidayUpdate") -> Item:
    runs = [
        {
            "schedule": schedule,
            "from": format_instant(change.before) if change.before else None,
            "to": format_instant(change.after) if change.after else None,
        }
        for schedule, change in update.changes.runs
        if change.before != change.after
    ]
    return {
        "tenant": update.tenant_id,
        "calendar": update.stored.name,
        "versions": update.versions,
        "added": update.added,
        "removed": update.removed,
        "runs": runs,
        "runs_truncated": update.changes.truncated,
        "fault": update.fault,
    }


def _print(calendar: Item) -> None:
    place = f"{calendar['tenant']}/{calendar['calendar']}"
    if calendar["fault"]:
        click.echo(screen.safe(f"{place} keeps its dates: {calendar['fault']}"))
        return
    days = [
        (day, sign, name) for sign, key in (("+", "added"), ("-", "removed")) for day, name in calendar[key].items()
    ]
    click.echo(f"{place}, from holidays {', '.join(calendar['versions'])}:{'' if days else ' no coming day changes'}")
    for day, sign, name in sorted(days)[:_MAX_DAYS_SHOWN]:
        click.echo(f"  {sign} {day} {name}")
    if len(days) > _MAX_DAYS_SHOWN:
        click.echo(f"  and {screen.counted(len(days) - _MAX_DAYS_SHOWN, 'later day')}, which --json lists")
    for run in calendar["runs"]:
        click.echo(f"  {run['schedule']}: {run['from'] or 'no run'} becomes {run['to'] or 'no run'}")
    if calendar["runs_truncated"]:
        click.echo("  More runs may change.")
