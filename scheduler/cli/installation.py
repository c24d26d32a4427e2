"""`duecourse installation` and `duecourse clock`. They use the database itself, as no process may be able to start."""

import json
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.direct import with_resources
from scheduler.decisions.installation.clock_steps import describe
from scheduler.decisions.installation.shared_settings import ABILITIES, RECORDED, RETENTION, variable

if TYPE_CHECKING:
    from scheduler.operations.transactions import Resources


@click.group()
def installation() -> None:
    """Show or change the settings that the database records for all processes."""


@installation.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(as_json: bool) -> None:
    """Show the recorded settings, the processes, where they disagree, and the latest changes."""
    from scheduler.operations.inspection import inspect_installation

    found = with_resources(inspect_installation).model_dump()
    if as_json:
        click.echo(json.dumps(found))
        return
    for name, value in found["settings"].items():
        click.echo(f"{name:<28}{_text(value)}")
    for process in found["processes"]:
        click.echo(f"{'process':<28}{process['id']} ({_text(process['roles'])})")
    for each in found["disagreements"]:
        click.echo(f"{'disagreement':<28}{each['detail']}")
    for entry in found["audit"][:10]:
        what = " ".join(filter(None, [entry["action"], entry["subject"]]))
        who = entry["actor_name"] or entry["actor"]
        click.echo(f"{entry['at']:<28}{what} by {who}: {json.dumps(entry['detail'])}")


@installation.command("set", epilog=f"NAME is one of {', '.join(RECORDED)}.")
@click.argument("name", type=click.Choice(RECORDED), metavar="NAME")
@click.argument("value")
@click.option("--yes", is_flag=True, help="Do not ask before setting a retention.")
def set_setting(name: str, value: str, yes: bool) -> None:
    """Change a recorded setting, with an audit entry.

    Only this shortens retention, renames a topic or a group, or withdraws an egress range or a command. Give ranges
    and the names of commands as a comma-separated list, which may be empty. Change the processes' own settings first.
    """
    from scheduler.operations.installation import change

    checked = _checked(name, value)
    if name in RETENTION and not yes:
        what = "runs" if name == "history_days" else "audit entries"
        click.confirm(f"Delete all {what} older than {checked} days, for good?", abort=True)

    async def record(resources: "Resources") -> None:
        async with resources.database.connection() as conn:
            await change(conn, name, checked, "operator", await resources.clock.now(conn))

    with_resources(record)
    click.echo(f"The installation's {name} is now {_text(checked) or 'empty'}.")


@click.group()
def clock() -> None:
    """Answer a step of the database's clock."""


@clock.command()
def confirm() -> None:
    """Accept the database's time as right after a step, with an audit entry. The service then goes on.

    After a step forward, the instants in between count as missed. If the time is wrong, correct the clock instead.
    """
    from scheduler.operations.clock import confirm as confirm_time

    async def record(resources: "Resources") -> float:
        async with resources.database.connection() as conn:
            return await confirm_time(conn, "operator")

    click.echo(f"Confirmed that {describe(with_resources(record))}. The service goes on.")


def _checked(name: str, text: str) -> Any:
    from pydantic import ValidationError

    from scheduler.operations.installation import shown
    from scheduler.settings import Settings

    given: Any = text
    if name == "exec_commands":
        given = {each.strip(): {"argv": ["unused"]} for each in text.split(",") if each.strip()}
    elif not text and name not in ABILITIES:
        raise click.BadParameter("must not be empty", param_hint="VALUE")
    try:
        value = shown(Settings(**{name: given}), name)
    except ValidationError as error:
        raise click.BadParameter(f"as {variable(name)}: {error.errors()[0]['msg']}", param_hint="VALUE") from None
    return sorted(given) if name == "exec_commands" else value  # `Settings` adds the environment's commands


def _text(value: Any) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)
