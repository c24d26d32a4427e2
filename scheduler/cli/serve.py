"""`duecourse serve`."""

import logging
import os

import click

ROLES = ("api", "worker", "relay", "streams", "commands")


def _parse_roles(_ctx: click.Context, _param: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in ROLES:
            raise click.BadParameter(f"{name!r} is not a role; choose from {', '.join(ROLES)}")
    return names


@click.command()
@click.option(
    "--roles",
    callback=_parse_roles,
    help=f"The roles to run, of {','.join(ROLES)}. By default all; commands only if its topic is set.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8080, show_default=True, type=click.IntRange(1, 65535), help="The port to listen on.")
def serve(roles: list[str] | None, host: str, port: int) -> None:
    """Run roles of the service. Every process answers /healthz, /readyz and /metrics."""
    import uvloop

    from scheduler.logs import configure_logging
    from scheduler.service import process
    from scheduler.settings import load_settings

    settings = load_settings()
    roles = roles or [name for name in ROLES if name != "commands" or settings.commands_topic]
    configure_logging(settings.log_level)
    asked = uvloop.new_event_loop().run_until_complete(process.serve(settings, roles, host, port))
    logging.shutdown()
    # While the broker is down, faust's consumer thread never ends and would keep the process alive.
    os._exit(0 if asked else 1)
