"""The flags for a target's credentials and limits."""

from typing import Any

import click

from scheduler.cli.client.commands import several
from scheduler.cli.files.text import read_source

LIMITS = ("rate_per_s", "max_inflight", "retry_statuses")
_AUTH = ("token_url", "client_id", "client_secret", "scope", "audience")
_TLS = ("ca", "client_cert", "client_key")
_FILE = click.Path(dir_okay=False, allow_dash=True)

credential_options = several(
    click.option("--token-url", metavar="URL", help="For OAuth 2.0 client credentials."),
    click.option("--client-id"),
    click.option("--client-secret-file", "client_secret", type=_FILE, help="A file, or - for standard input."),
    click.option("--scope", help="Several are separated by spaces."),
    click.option("--audience", help="For a token endpoint that wants one."),
    click.option("--ca", type=_FILE, help="A private CA, as PEM."),
    click.option("--client-cert", type=_FILE, help="A client certificate, as PEM."),
    click.option("--client-key", type=_FILE, help="Its key, unless that is in the same file."),
)
limit_options = several(
    click.option("--rate-per-s", type=float, metavar="N", help="The most attempts that start in a second."),
    click.option("--max-inflight", type=int, metavar="N", help="The most attempts at once."),
    click.option("--retry-status", "retry_statuses", type=int, multiple=True, help="Also retry it. Repeatable."),
)
unset_option = click.option(
    "--unset",
    multiple=True,
    type=click.Choice([field.replace("_", "-") for field in ("auth", "tls", *LIMITS)]),
    callback=lambda _ctx, _param, names: [name.replace("-", "_") for name in names],
    help="Remove it. Repeatable.",
)


def with_credentials(given: dict[str, Any]) -> dict[str, Any]:
    """Return the given flags with those for credentials gathered in `auth` and `tls`, and their files read."""
    body = {field: value for field, value in given.items() if field not in (*_AUTH, *_TLS)}
    if auth := {field: given[field] for field in _AUTH if field in given}:
        if not {"token_url", "client_id", "client_secret"} <= auth.keys():
            raise click.UsageError("OAuth is set as a whole: give --token-url, --client-id and --client-secret-file")
        body["auth"] = auth | {"type": "oauth2", "client_secret": read_source(auth["client_secret"]).text.strip()}
    if tls := {field: read_source(given[field]).text for field in _TLS if field in given}:
        body["tls"] = tls
    return body
