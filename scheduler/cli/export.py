"""`duecourse export`."""

from collections.abc import Mapping
from typing import Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import PAIR, ClientCommand, names_of
from scheduler.cli.client.session import Session
from scheduler.cli.files.yaml_writer import write_yaml
from scheduler.exports import exported_schedule
from schemas.secret_fields import SECTIONS, Section, is_reference, secret_fields


@click.command(cls=ClientCommand)
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=names_of("schedules"))
@click.option("-l", "--label", "labels", type=PAIR, multiple=True, help="Only schedules with it. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="All targets, calendars and schedules.")
def export(session: Session, names: tuple[str, ...], labels: tuple[tuple[str, str], ...], everything: bool) -> None:
    """Print schedules, or with --all the whole tenant, as a file that `apply` reads back unchanged.

    Defaults are left out. Payloads are in the clear. A secret is written as {env: NAME}, which `apply` reads from the
    environment.
    """
    if bool(names) + bool(labels) + everything > 1:
        raise click.UsageError("choose by name, by --label or with --all, not both")
    if everything:
        print_file(session, {each: session.read_pages(session.path("export", each))["items"] for each in SECTIONS})
        return
    if names:
        found = [session.api.get(session.path("schedules", name)) for name in dict.fromkeys(names)]
    else:
        found = session.read_pages(session.path("schedules"), label=["=".join(pair) for pair in labels])["items"]
    print_file(session, {"schedules": [exported_schedule(schedule) for schedule in found]})


def print_file(session: Session, sections: Mapping[Section, list[dict[str, Any]]]) -> None:
    if session.as_json:
        screen.print_json(sections)
    else:
        click.echo(write_yaml(sections).encode(), nl=False)
    fields = [field for section, items in sections.items() for item in items for field in secret_fields(section, item)]
    if variables := [field.value["env"] for field in fields if is_reference(field.value)]:
        screen.note(f"Secrets are not exported. To apply this, set {screen.abridged(', '.join(variables), 2000)}")
