"""Commands and groups that take the client's options at any position, and the parameters that many share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from scheduler.cli.client.session import Session
from scheduler.cli.files.times import parse_seconds, to_future_instant, to_instant
from schemas.errors import DuecourseError, InvalidInput

F = TypeVar("F", bound=Callable[..., Any])
_FLAGS = "duecourse.flags"


def given_flags(ctx: click.Context) -> dict[str, Any]:
    """Return the client's options from all levels of the command line. The last one wins."""
    flags: dict[str, Any] = ctx.meta.setdefault(_FLAGS, {})
    return flags


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if value == "":
        # An unset shell variable must not fall back to another server or tenant.
        raise click.BadParameter("it is empty")
    if value:
        given_flags(ctx)[str(option.name)] = value


def client_options() -> list[click.Parameter]:
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
    return [
        click.Option(["--tenant"], metavar="ID", help="The tenant.  [env: DUECOURSE_TENANT]", **shared),
        click.Option(["--url"], metavar="URL", help="The API.  [env: DUECOURSE_URL]", **shared),
        click.Option(["--token"], help="A key or another bearer token.  [env: DUECOURSE_TOKEN]", **shared),
        click.Option(["--json"], is_flag=True, help="Print JSON.", **shared),
    ]


class ClientCommand(click.Command):
    """A command whose function gets a `Session` as its first argument."""

    def __init__(self, *args: Any, callback: Callable[..., Any], **kwargs: Any) -> None:
        @wraps(callback)
        def with_session(**values: Any) -> None:
            callback(Session(given_flags(click.get_current_context())), **values)

        super().__init__(*args, **kwargs)
        self.callback = with_session
        self.params += client_options()


class ClientGroup(click.Group):
    command_class = ClientCommand

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += client_options()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class ParsedType(click.ParamType):
    """A parameter type that one of our parsers converts. A refusal becomes a usage error."""

    def __init__(self, name: str, reader: Callable[[str], Any]) -> None:
        self.name = name
        self._reader = reader

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._reader(value) if isinstance(value, str) else value
        except InvalidInput as error:
            self.fail(error.faults[0][1], param, ctx)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise InvalidInput("pair", f"write {text!r} as KEY=VALUE")
    return key, value


def _header(text: str) -> tuple[str, str]:
    if (found := re.fullmatch(r"([^:=]+)[:=](.*)", text, re.DOTALL)) is None:
        raise InvalidInput("header", "write a header as 'Name: value'")
    return found[1].strip(), found[2].strip()


def _header_text(text: str) -> str:
    if not re.fullmatch(r"[ -~]{1,255}", text):
        raise InvalidInput("key", "must be 1 to 255 printable ASCII characters")
    return text


PAIR = ParsedType("key=value", _pair)
LABEL_FILTER = ParsedType("key[=value]", lambda text: "=".join(part.strip() for part in text.split("=", 1)))
HEADER = ParsedType("header", _header)
DURATION = ParsedType("duration", parse_seconds)
PAST_TIME = ParsedType("time", lambda text: to_instant(text, "UTC", "time", ages=True))
PAST_END = ParsedType("time", lambda text: to_instant(text, "UTC", "time", ages=True, end=True))


def several(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def paging(default: int) -> Callable[[F], F]:
    return several(
        click.option(
            "-n",
            "--limit",
            type=click.IntRange(0),
            default=default,
            metavar="N",
            help=f"The most to list; 0 is all.  [default: {default}]",
        ),
        click.option("--cursor", help="Go on from the `next` of an earlier --json list."),
    )


def period() -> Callable[[F], F]:
    return several(
        click.option("--since", type=PAST_TIME, help="A time, a date or an age such as 36h. UTC without an offset."),
        click.option("--until", type=PAST_END, help="The same. It is included."),
    )


def names_of(collection: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a function that completes names from the API. It hides errors, which a shell cannot use."""

    def complete(ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
        session = Session(given_flags(ctx), timeout_s=2)
        search = {"q": start} if collection == "schedules" and start else {}
        try:
            items = session.api.get(session.path(collection), limit=200, **search)["items"]
        except DuecourseError:
            return []
        return [item["name"] for item in items if item["name"].startswith(start)]

    return complete


schedule_name = click.argument("name", shell_complete=names_of("schedules"))
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
until_option = click.option(
    "--until",
    type=ParsedType("time", to_future_instant),
    help="When the pause ends by itself: a time, or a duration such as 2h. UTC without an offset.",
)
idempotency_option = click.option(
    "--idempotency-key", "key", type=ParsedType("key", _header_text), help="A repeat with this key does nothing new."
)
