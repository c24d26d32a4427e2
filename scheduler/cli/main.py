"""The entry point. A command's module is imported only when it is used, so that the command line starts quickly."""

import importlib
import sys

import click

from schemas.errors import DuecourseError

# name: (module in this package and its attribute, one line for --help)
COMMANDS = {
    "demo": ("demo:demo", "Create the demo tenant and receive its webhook."),
    "dev": ("dev:dev", "Run Postgres, Kafka and every role on this machine."),
    "migrate": ("migrate:migrate", "Bring the database to the current schema."),
    "platform": ("platform:platform", "Send or replay the platform's tenant events."),
    "secrets": ("secrets:secrets", "Re-encrypt payloads and secrets after a key rotation."),
    "serve": ("serve:serve", "Run roles of the service."),
    "topics": ("topics:topics", "Declare or check the Kafka topics and their ACLs."),
    "tzdata": ("tzdata:tzdata", "Show what the installed time-zone rules would move."),
    "verify": ("verify:verify", "Prove that every due instant has exactly one record."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(importlib.import_module(f"scheduler.cli.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name][1]) for name in self.list_commands(ctx)])


@click.group(cls=LazyGroup)
@click.version_option(package_name="duecourse")
def duecourse() -> None:
    """The scheduler service: one decision per instant, delivered at least once."""


def main() -> None:
    try:
        duecourse(prog_name="duecourse")
    except DuecourseError as error:
        click.echo(f"duecourse: {error}", err=True)
        sys.exit(1)
