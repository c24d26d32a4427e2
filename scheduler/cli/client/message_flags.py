"""What a schedule sends, as flags: its payload and its delivery."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import click

from scheduler.cli.client.commands import HEADER, F, several
from scheduler.cli.files.text import BadFile, Source, read_bytes, read_source
from schemas.vocabulary import MAX_PAYLOAD_BYTES, PayloadEncoding

_DELIVERY_PARTS = ("path", "headers", "key")


def message_options() -> Callable[[F], F]:
    return several(
        click.option("--payload", metavar="VALUE|@FILE", help="JSON, or as --payload-encoding says. @- is stdin."),
        click.option("--payload-encoding", type=click.Choice(get_args(PayloadEncoding)), help="[default: json]"),
        click.option("--payload-file", metavar="FILE", help="This file's exact bytes, which are stored as base64."),
        click.option("--path", help="Appended to an http target's URL, such as /customers/7."),
        click.option("-H", "--header", "headers", type=HEADER, multiple=True, help="'Name: value'. Repeatable."),
        click.option("--key", help="The key of a queue target's record."),
        click.option("--delivery", metavar="JSON|@FILE", help="Path, headers and key as the API takes them."),
    )


def message_fields(flags: dict[str, Any], current: Mapping[str, Any], unset: Sequence[str] = ()) -> dict[str, Any]:
    """Remove the message's flags from `flags`, and return the fields that they change in the `current` schedule."""
    kept = {name: value for name, value in current.items() if name not in {each.replace("-", "_") for each in unset}}
    return _payload_fields(flags, kept.get("payload_encoding", "json")) | _delivery_field(flags, kept, unset)


def is_delivery_part(field: str) -> bool:
    return field.removeprefix("delivery.") in _DELIVERY_PARTS


def _payload_fields(flags: dict[str, Any], current_encoding: str) -> dict[str, Any]:
    given, encoding, file = flags.pop("payload"), flags.pop("payload_encoding"), flags.pop("payload_file")
    if file is not None:
        if given is not None or encoding not in (None, "base64"):
            raise click.UsageError("--payload-file does not go with --payload or another --payload-encoding")
        return {"payload": base64.b64encode(_exact_bytes(file)[1]).decode(), "payload_encoding": "base64"}
    fields = {"payload_encoding": encoding} if encoding else {}
    return fields if given is None else fields | {"payload": _payload(given, encoding or current_encoding)}


def _payload(given: str, encoding: str) -> Any:
    if encoding == "json":
        return _json("payload", given)
    if not given.startswith("@"):
        return given
    if encoding == "base64":
        return read_source(given[1:]).text
    name, raw = _exact_bytes(given[1:])  # Text is sent as it is, with its own line endings.
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise BadFile(name, "is not UTF-8; to send its bytes as they are, use --payload-file") from None


def _exact_bytes(path: str) -> tuple[str, bytes]:
    name, raw = read_bytes(path)
    if len(raw) > MAX_PAYLOAD_BYTES:
        raise BadFile(name, f"is larger than a payload's {MAX_PAYLOAD_BYTES // 1024} KiB")
    return name, raw


def _delivery_field(flags: dict[str, Any], current: Mapping[str, Any], unset: Sequence[str]) -> dict[str, Any]:
    parts = {name: value for name in _DELIVERY_PARTS if (value := flags.pop(name)) not in (None, ())}
    dropped = {each.removeprefix("delivery.") for each in unset if is_delivery_part(each)}
    if both := dropped & parts.keys():
        raise click.UsageError(f"delivery.{min(both)} is both set and unset")
    if (whole := flags.pop("delivery")) is not None:
        if parts or dropped:
            raise click.UsageError("--delivery does not go with --path, --header or --key")
        return {"delivery": _json("delivery", whole)}
    if headers := parts.get("headers"):
        repeated = len(dict(headers)) < len(headers)
        parts["headers"] = [{"name": name, "value": value} for name, value in headers] if repeated else dict(headers)
    kept = {name: value for name, value in (current.get("delivery") or {}).items() if name not in dropped}
    return {"delivery": kept | parts} if parts or dropped else {}


def _json(field: str, given: str) -> Any:
    from scheduler.cli.files.documents import read_json

    source = read_source(given[1:]) if given.startswith("@") else Source(f"--{field}", given)
    first, *more = read_json(source)
    if more:
        raise source.fault(more[0].line, f"a {field} is one JSON value, and here is a second")
    return first.plain()
