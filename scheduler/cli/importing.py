"""`duecourse import`."""

import re

import click

from scheduler.cli.client import screen
from scheduler.cli.client.commands import PAIR, ClientCommand, names_of
from scheduler.cli.client.session import Session
from scheduler.cli.export import print_file
from scheduler.cli.files.cronjobs import convert_cronjobs, is_manifest
from scheduler.cli.files.crontab import convert_crontab
from scheduler.cli.files.text import read_source, refuse_all
from scheduler.recurrence import load_zone
from schemas.vocabulary import NAME_PATTERN

MAX_PREFIX = 32


@click.command("import", cls=ClientCommand)
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option("--target", metavar="NAME", shell_complete=names_of("targets"), help="The target of every schedule.")
@click.option("--zone", metavar="ZONE", help="For jobs whose file names none: the old machine's.  [default: UTC]")
@click.option("--prefix", default="", help="Put this before every name.")
@click.option("-l", "--label", "labels", type=PAIR, multiple=True, help="For every schedule. Repeatable.")
@click.option("--format", "kind", type=click.Choice(["crontab", "kubernetes"]), help="By default, by the content.")
@click.option("--system/--no-system", default=None, help="Whether a crontab has a user column, as /etc/crontab does.")
@click.option("--skip-invalid", is_flag=True, help="Leave out the jobs that cannot be read, rather than stop.")
def import_file(
    session: Session,
    file: str,
    target: str | None,
    zone: str | None,
    prefix: str,
    labels: tuple[tuple[str, str], ...],
    kind: str | None,
    system: bool | None,
    skip_invalid: bool,
) -> None:
    """Print a crontab or Kubernetes CronJob manifests as a file for `apply`.

    It changes nothing. Each job's command goes into the payload, for the target to act on. Standard error says what
    could not be carried over.

    \b
      crontab -l | duecourse import - --target runner | duecourse apply -f -
      kubectl get cronjobs -A -o yaml | duecourse import - > schedules.yaml
    """
    if prefix and (len(prefix) > MAX_PREFIX or not re.fullmatch(NAME_PATTERN, prefix)):
        raise click.BadParameter(
            f"must be the start of a name, of up to {MAX_PREFIX} characters", param_hint="--prefix"
        )
    default_zone = load_zone(zone or "UTC").key
    source = read_source(file)
    if kind == "kubernetes" or (kind is None and is_manifest(source)):
        converted = convert_cronjobs(source, default_zone)
    else:
        converted = convert_crontab(source, default_zone, system)
    if not skip_invalid:
        refuse_all(converted.faults)
    for place, text in converted.notes + [(place, f"left out: {cause}") for place, cause in converted.faults]:
        screen.note(f"{place}: {text}")
    if not converted.schedules:
        raise source.fault(None, "has no job that can be imported")
    if converted.zoneless and not zone:
        screen.note(f"No zone is named for {screen.counted(converted.zoneless, 'job')}, so UTC is used; see --zone.")
    if not target:
        screen.note("With no --target, each run is an event on Kafka that carries the command.")
    for schedule in converted.schedules:
        schedule["name"] = prefix + schedule["name"]
        schedule["labels"] |= dict(labels)
        if target:
            schedule["target"] = target
        schedule["payload"] = schedule.pop("payload")  # last, as in an export
    print_file(session, {"schedules": converted.schedules})
