"""What a schedule itself says about its messages: its `delivery`, and the bytes that its payload stands for."""

from typing import Any, NamedTuple

import orjson

from schemas.base64_text import decode_base64
from schemas.vocabulary import PayloadEncoding

CONTENT_TYPES: dict[PayloadEncoding, str] = {
    "json": "application/json",
    "text": "text/plain; charset=utf-8",
    "base64": "application/octet-stream",
}


class Delivery(NamedTuple):
    """A schedule's `delivery`, decoded."""

    path: str | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    key: bytes | None = None

    def __repr__(self) -> str:
        return "Delivery(...)"  # as secret as a payload

    @property
    def given(self) -> list[str]:
        """The names of the fields that are set."""
        return [name for name, value in self._asdict().items() if value != self._field_defaults[name]]


NO_DELIVERY = Delivery()


def delivery_from_json(stored: bytes) -> Delivery:
    """Decode the JSON of a `delivery` that the API has accepted."""
    fields = orjson.loads(stored)
    headers = fields.get("headers", {})
    pairs = headers.items() if isinstance(headers, dict) else ((each["name"], each["value"]) for each in headers)
    return Delivery(
        fields.get("path"), tuple((name, _bytes(value)) for name, value in pairs), _bytes(fields.get("key"))
    )


def payload_as_bytes(payload: bytes, encoding: PayloadEncoding) -> bytes | None:
    """Return the bytes that a payload's JSON stands for, or None if it is null."""
    if payload == b"null":
        return None
    if encoding == "json":
        return payload
    text: str = orjson.loads(payload)
    return text.encode() if encoding == "text" else decode_base64(text)


def _bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else decode_base64(value["base64"])
