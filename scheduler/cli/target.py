"""`duecourse target`."""

from typing import Any, get_args

import click

from scheduler.cli.client import screen, target_flags
from scheduler.cli.client.commands import DURATION, HEADER, ClientGroup, names_of, paging, several, yes_option
from scheduler.cli.client.screen import Columns, Item
from scheduler.cli.client.session import Session
from schemas.errors import DuecourseError
from schemas.vocabulary import BodyFormat, HttpMethod, TargetKind

Headers = tuple[tuple[str, str], ...]


def _state(shown: Item) -> str:
    state = str(shown["verification_state"])
    if state == "verified" and shown["verification_error"]:
        state += ", last check failed"
    if shown["failing_schedules"] or shown["runs_in_retry"]:
        state += ", failing"
    if shown["slowed_until"]:
        state += ", slowed"
    return f"held ({state})" if shown["held"] else state


_FORMAT = ("method", "body", "content_type")
_CREDENTIALS = {"auth": ("oauth2",), "tls": ("ca", "client_cert")}
_COLUMNS: Columns = {"NAME": "name", "KIND": "kind", "STATE": _state, "ENDPOINT": "endpoint"}
_name_argument = click.argument("name", shell_complete=names_of("targets"))
_target_options = several(
    click.option("--endpoint", help="A URL, a granted topic or a granted command."),
    click.option("--kind", type=click.Choice(get_args(TargetKind)), help="A new target is http by default."),
    click.option("-H", "--header", "headers", type=HEADER, multiple=True, help="'Name: value'."),
    click.option(
        "--method",
        type=click.Choice(get_args(HttpMethod), case_sensitive=False),
        help="A new target has POST by default.",
    ),
    click.option("--body", type=click.Choice(get_args(BodyFormat)), help="A new target gets the envelope by default."),
    click.option("--content-type", help="By default, or with '', the one that fits the body."),
    click.option("--timeout", "timeout_s", type=DURATION, help="For one attempt."),
    target_flags.credential_options,
    target_flags.limit_options,
    click.option("--verified", is_flag=True, help="Vouch for the endpoint. Only the operator may."),
)


@click.group(cls=ClientGroup)
def target() -> None:
    """Say where runs are delivered: a URL, a Kafka topic or a command."""


@target.command()
@click.argument("name")
@click.argument("address", metavar="[ENDPOINT]", required=False)
@_target_options
def create(session: Session, name: str, address: str | None, headers: Headers, **fields: Any) -> None:
    """Create a target, and print its signing secret once.

    \b
      duecourse target create billing https://billing.example/hook -H 'X-Team: data'
      duecourse target create reports --kind queue --endpoint acme.reports
    """
    if (address is None) == (fields["endpoint"] is None):
        raise click.UsageError("give one endpoint, as an argument or with --endpoint")
    body = _given(fields) | {"kind": fields["kind"] or "http", "endpoint": address or fields["endpoint"]}
    created = session.create(f"target {name}", session.path("targets", name), body | {"headers": dict(headers) or None})
    session.show(created, _print_target)


@target.command("list")
@paging(0)
def list_targets(session: Session, **query: Any) -> None:
    """List targets."""
    empty = "There are no targets. Make one with `duecourse target create`."
    session.show_list(session.path("targets"), _COLUMNS, empty, **query)


@target.command()
@_name_argument
def show(session: Session, name: str) -> None:
    """Show a target."""
    session.show(session.api.get(session.path("targets", name)), _print_target)


@target.command()
@_name_argument
@_target_options
@click.option("--no-headers", is_flag=True, help="Remove the headers.")
@target_flags.unset_option
def update(session: Session, name: str, headers: Headers, no_headers: bool, unset: list[str], **fields: Any) -> None:
    """Change only what is named.

    The headers, the OAuth flags and the TLS files each replace all the stored ones. A new URL takes effect once it is
    verified. Stored headers and credentials do not follow a URL to another scheme, host or port: give them again.
    """
    named = dict.fromkeys(unset) | _given(fields)
    if headers or no_headers:
        named["headers"] = dict(headers)
    if not named:
        raise click.UsageError("name something to change, such as --endpoint")
    path = session.path("targets", name)
    _, current, etag = session.api.send("GET", path)
    body = {"kind": current["kind"], "endpoint": current["pending_endpoint"] or current["endpoint"]}
    if named.get("kind", current["kind"]) == current["kind"]:
        body |= {field: current[field] for field in ("timeout_s", *target_flags.LIMITS)}
        body |= {field: current[f"pending_{field}" if current["pending_endpoint"] else field] for field in _FORMAT}
    saved = session.api.send("PUT", path, body | named, headers={"If-Match": etag}).body
    session.show(saved, _print_target)
    same_kind = saved["kind"] == current["kind"]
    if "headers" not in named and same_kind and _newest_headers(current) and not _newest_headers(saved):
        screen.note("The stored headers do not go to another origin. If the new URL needs them, give them with -H.")
    kept = [*_newest_credentials(saved), *(part for field in unset for part in _CREDENTIALS.get(field, ()))]
    if same_kind and (lost := [part for part in _newest_credentials(current) if part not in kept]):
        screen.note(f"The new settings have no {' and no '.join(lost)}. If the URL needs that, give it again.")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the command line names, as the API takes them."""
    named = {field: value for field, value in fields.items() if value not in (None, ()) and value is not False}
    given = target_flags.with_credentials(named)
    return given | ({"content_type": None} if given.get("content_type") == "" else {})


def _sends(shown: Item, prefix: str = "") -> str | None:
    method, body, content_type = (shown[prefix + field] for field in _FORMAT)
    return ", ".join(filter(None, [method, method != "GET" and body, content_type])) or None


def _newest_credentials(shown: Item) -> list[str]:
    return list(shown["pending_credentials" if shown["pending_endpoint"] else "credentials"])


def _slowdown(shown: Item) -> str | None:
    cause = "it answered with Retry-After" if shown["slowdown_cause"] == "retry_after" else "it got no OAuth token"
    return f"{shown['slowed_until']}, because {cause}" if shown["slowed_until"] else None


def _newest_headers(shown: Item) -> list[str]:
    return list(shown["pending_header_names" if shown["pending_endpoint"] else "header_names"])


@target.command()
@_name_argument
@yes_option
def delete(session: Session, name: str, yes: bool) -> None:
    """Delete a target that no schedule uses."""
    session.delete(f"the target {name}", session.path("targets", name), yes)


@target.command()
@_name_argument
def verify(session: Session, name: str) -> None:
    """Challenge the endpoint. Exits with 1 if it fails."""
    checked = session.api.post(session.path("targets", name, "verify"))
    session.show(checked, _print_target)
    if checked["verification_state"] != "verified" or checked["pending_endpoint"]:
        raise DuecourseError(f"the endpoint is not verified: {checked['verification_error']}")
    if checked["verification_error"]:
        raise DuecourseError(f"the endpoint failed the challenge, but still gets runs: {checked['verification_error']}")


@target.command()
@_name_argument
@click.option("--overlap", type=DURATION, help="How long the old secret also signs.  [default: 1d]")
def rotate(session: Session, name: str, overlap: int | None) -> None:
    """Make a new signing secret, and print it once.

    Earlier secrets sign until their own overlaps end. After a leak, --overlap 0 revokes them all at once.
    """
    body = {} if overlap is None else {"overlap_s": overlap}
    session.show(session.api.post(session.path("targets", name, "rotate"), body), _print_target)


@target.command()
@_name_argument
def hold(session: Session, name: str) -> None:
    """Make the target's runs wait."""
    held = session.api.post(session.path("targets", name, "hold"))
    session.show(held, f"The runs of {name} wait until `duecourse target release {name}`.")


@target.command()
@_name_argument
def release(session: Session, name: str) -> None:
    """Let the target's runs go, after a hold or a slowdown."""
    session.show(session.api.post(session.path("targets", name, "release")), f"Released {name}.")


def _print_target(shown: Item) -> None:
    screen.print_facts(
        [
            ("Name", shown["name"]),
            ("Kind", shown["kind"]),
            ("Endpoint", shown["endpoint"]),
            ("Once verified", shown["pending_endpoint"]),
            ("State", _state(shown)),
            ("Verified by", "the grant of its host" if shown["verified_by_grant"] else None),
            ("Runs wait until", _slowdown(shown)),
            ("Last error", shown["verification_error"]),
            ("Sends", _sends(shown)),
            ("Sends once verified", _sends(shown, "pending_")),
            ("Headers", shown["header_names"]),
            ("Headers once verified", shown["pending_endpoint"] and (shown["pending_header_names"] or "none")),
            ("Credentials", shown["credentials"]),
            ("Credentials once verified", shown["pending_credentials"]),
            ("Rate", shown["rate_per_s"] and f"at most {shown['rate_per_s']:g} a second"),
            ("In flight", shown["max_inflight"] and f"at most {shown['max_inflight']}"),
            ("Also retries", shown["retry_statuses"]),
            ("Timeout", f"{shown['timeout_s']:g}s"),
            ("Secret", shown.get("secret")),
            ("Old secrets until", shown["previous_secrets_until"]),
        ]
    )
    if shown.get("secret"):
        screen.note("Keep the secret: it is not shown again.")
    if shown["verification_state"] in ("pending", "failed") or shown["pending_endpoint"]:
        screen.note(f"The endpoint gets no runs until it passes `duecourse target verify {shown['name']}`.")
        screen.note("That posts a challenge to it. For an existing API, ask the operator to grant its host instead.")
