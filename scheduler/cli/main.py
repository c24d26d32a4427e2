"""The entry point. A command's module is imported only when it is used, so that the command line starts quickly."""

import importlib
import io
import os
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from scheduler.cli.client.commands import client_options, given_flags
from scheduler.cli.client.exits import Exit, exit_code
from scheduler.cli.client.screen import note
from schemas.errors import DuecourseError, InvalidInput

# name: (module in this package and its attribute, one line for --help)
TENANT_COMMANDS = {
    "schedule": ("schedule:schedule", "Create, change, run and explain schedules."),
    "run": ("run:run", "See runs, and cancel, redrive, dismiss or report on one."),
    "backfill": ("backfill:backfill", "Run past instants that never ran."),
    "bulk": ("bulk:bulk", "Pause, resume, delete, run or backfill many schedules."),
    "dlq": ("dlq:dlq", "List, redrive and dismiss the runs that could not be delivered."),
    "target": ("target:target", "Say where runs are delivered."),
    "calendar": ("calendar:calendar", "Keep the times at which schedules do not run."),
    "key": ("key:key", "Create and revoke API keys."),
    "commands": ("rejected_commands:commands", "List the commands from Kafka that were rejected."),
    "audit": ("history:audit", "List who changed what."),
    "usage": ("usage:usage", "Count runs and attempts by day."),
    "apply": ("apply:apply", "Make the schedules match a YAML or JSON file."),
    "export": ("export:export", "Print the schedules as a file for `apply`."),
    "login": ("login:login", "Sign in as yourself, with a browser."),
    "logout": ("login:logout", "End that session."),
    "whoami": ("key:whoami", "Show which API and token are in use."),
}
OFFLINE_COMMANDS = {
    "preview": ("preview:preview", "Show when a recurrence fires."),
    "import": ("importing:import_file", "Convert a crontab or Kubernetes CronJobs for `apply`."),
    "zones": ("preview:zones", "List the time zones."),
    "completion": ("completion:completion", "Print the completion script for a shell."),
}
OPERATOR_COMMANDS = {
    "doctor": ("doctor:doctor", "Check the service, and say how to mend what is wrong."),
    "overview": ("operating:overview", "Show workers, leases, lag and lateness."),
    "tenant": ("tenant:tenant", "Create tenants, and set their quotas and grants."),
    "dispatch": ("operating:dispatch", "Hold or release the runs of all tenants."),
    "events": ("events:events", "Follow the events on Kafka; list rejected platform events."),
}
# These work on Postgres and Kafka themselves, and exit with 1 whatever the failure.
COMMANDS = {
    "clock": ("installation:clock", "Confirm the database's time after its clock has stepped."),
    "demo": ("demo:demo", "Create the demo tenant and receive its webhook."),
    "dev": ("dev:dev", "Run Postgres, Kafka and every role on this machine."),
    "installation": ("installation:installation", "Show or change the settings that all processes share."),
    "migrate": ("migrate:migrate", "Bring the database to the current schema."),
    "platform": ("platform:platform", "Send or replay the platform's tenant events."),
    "secrets": ("secrets:secrets", "Re-encrypt payloads and secrets after a key rotation."),
    "serve": ("serve:serve", "Run roles of the service."),
    "topics": ("topics:topics", "Declare or check the Kafka topics and their ACLs."),
    "tzdata": ("tzdata:tzdata", "Show what the installed time-zone rules would move."),
    "holidays": ("holidays:holidays", "Bring the installed package's holidays into calendars."),
    "restored": ("restored:restored", "Prepare a restored database, before any worker starts."),
    "verify": ("verify:verify", "Prove that every due instant has exactly one record."),
}
SECTIONS = {
    "For a tenant": TENANT_COMMANDS,
    "With no server": OFFLINE_COMMANDS,
    "For the operator": OPERATOR_COMMANDS,
    "To run the service": COMMANDS,
}
ALL_COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
FAULTS_SHOWN = 50
EPILOG = """\b
Exit codes: 0 done, 1 failed, 2 usage or settings, 3 not found, 4 conflict,
5 invalid input, 6 token refused, 7 server unreachable."""


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(ALL_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in ALL_COMMANDS:
            return None
        module, attribute = ALL_COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(importlib.import_module(f"scheduler.cli.{module}"), attribute)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in ALL_COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            if alike := get_close_matches(args[0], ALL_COMMANDS, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {alike[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, ALL_COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in ALL_COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=ALL_COMMANDS[name][1]) for name in names] + options

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DuecourseError as error:
            _report(error)
            ctx.exit(Exit.FAILURE if ctx.invoked_subcommand in COMMANDS else exit_code(error))
        except BrokenPipeError:
            _discard_output()
            ctx.exit(Exit.BROKEN_PIPE)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(Exit.INTERRUPTED)


@click.group(
    cls=LazyGroup,
    params=client_options(),
    epilog=EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="duecourse")
@click.pass_context
def duecourse(ctx: click.Context) -> None:
    """The scheduler service: one decision per instant, delivered at least once.

    In a folder where `duecourse dev` runs, no settings are needed. The options may also follow the command.
    """
    flags = given_flags(ctx)
    if not flags or ctx.invoked_subcommand not in COMMANDS:
        return
    if ctx.invoked_subcommand not in ("verify", "tzdata", "holidays") or flags.keys() & {"url", "token"}:
        given = ", ".join(f"--{name}" for name in flags)
        ctx.fail(f"{ctx.invoked_subcommand} reads its settings from the environment, and does not take {given}")
    defaults = {"tenant": flags.get("tenant"), "as_json": flags.get("json", False)}
    ctx.default_map = {
        "verify": defaults,
        "tzdata": {"diff": defaults},
        "holidays": {"diff": defaults, "update": defaults},
    }


def _report(error: DuecourseError) -> None:
    faults = error.faults if isinstance(error, InvalidInput) else []
    for line in [f"{place}: {cause}" for place, cause in faults[:FAULTS_SHOWN]] or str(error).split("\n"):
        note(f"duecourse: {line}")
    if len(faults) > FAULTS_SHOWN:
        note(f"duecourse: and {len(faults) - FAULTS_SHOWN:,} more")


def _discard_output() -> None:
    """Discard standard output, because Python flushes it at exit and would meet the same error again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    if sys.stdin is None:  # closed by whoever started us
        sys.stdin = io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        duecourse(prog_name="duecourse")
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except Exception as error:
        if os.environ.get("DUECOURSE_LOG_LEVEL", "").lower() == "debug":
            raise
        if isinstance(error, OSError) and error.strerror:
            note(f"duecourse: {error.filename}: {error.strerror}" if error.filename else f"duecourse: {error.strerror}")
            _discard_output()
        else:
            note(f"duecourse: unexpected {type(error).__name__}: {error}. DUECOURSE_LOG_LEVEL=debug shows where")
        sys.exit(Exit.FAILURE)
