"""`duecourse export`."""

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import PAIR, ClientCommand, names_of
from scheduler.cli.client.session import Session
from scheduler.cli.files.schedule_file import exported
from scheduler.cli.files.yaml_writer import write_yaml


@click.command(cls=ClientCommand)
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=names_of("schedules"))
@click.option("-l", "--label", "labels", type=PAIR, multiple=True, help="Only schedules with it. Repeatable.")
def export(session: Session, names: tuple[str, ...], labels: tuple[tuple[str, str], ...]) -> None:
    """Print schedules as a file that `apply` reads back unchanged.

    Defaults are left out. Payloads are in the clear.
    """
    if names and labels:
        raise click.UsageError("choose by name or by --label, not both")
    if names:
        found = [session.api.get(session.path("schedules", name)) for name in dict.fromkeys(names)]
    else:
        found = session.read_pages(session.path("schedules"), label=["=".join(pair) for pair in labels])["items"]
    print_file(session, [exported(schedule) for schedule in found])


def print_file(session: Session, schedules: list[dict[str, object]]) -> None:
    if session.as_json:
        screen.print_json({"schedules": schedules})
    else:
        click.echo(write_yaml({"schedules": schedules}).encode(), nl=False)
