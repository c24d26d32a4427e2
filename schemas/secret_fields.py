"""The fields of a file that may be secret, and the references that stand for them: `{"env": "NAME"}`.

An export writes references, and only the CLI resolves them. This module imports no pydantic, because the CLI reads it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

Section = Literal["targets", "calendars", "schedules"]
SECTIONS: tuple[Section, ...] = get_args(Section)  # in the order in which they are applied

_PLAIN_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


class SecretField(NamedTuple):
    """One place in an item. Its value is `holder[key]`."""

    path: str
    holder: dict[str, Any]
    key: str
    header: str | None = None
    occurrence: int = 1  # of that header's name, which a record may repeat

    @property
    def value(self) -> Any:
        return self.holder[self.key]


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "env" in value


def secret_fields(section: Section, item: Any) -> Iterator[SecretField]:
    """Yield the item's fields that may be secret. The item need not be valid."""
    if not isinstance(item, dict):
        return
    if section == "targets" and item.get("kind", "http") == "http":
        yield from _members(item, "", "endpoint")
        yield from _headers(item.get("headers"), "headers")
        yield from _members(item.get("auth"), "auth.", "token_url", "client_id", "client_secret", "scope", "audience")
        yield from _members(item.get("tls"), "tls.", "ca", "client_cert", "client_key")
    elif section == "schedules" and isinstance(delivery := item.get("delivery"), dict):
        yield from _members(delivery, "delivery.", "path")
        yield from _headers(delivery.get("headers"), "delivery.headers")


def variable_for(section: Section, name: str, field: SecretField) -> str:
    """Return the variable that an export names, such as `TARGET_CRM_HEADER_X_API_KEY`.

    Two fields must never share one, or a secret would go to the wrong endpoint. So a name that upper case and
    underscores could confuse with another also gets a checksum.
    """
    header = field.header and field.header.lower()
    words = [section.removesuffix("s"), name, f"header-{header}" if header else field.key]
    plain = _PLAIN_NAME.fullmatch(name) and "header" not in name.split("-") and _PLAIN_NAME.fullmatch(header or "a")
    if not plain or field.occurrence > 1:
        words.append(hashlib.sha256(f"{name} {field.occurrence} {words[2]}".encode()).hexdigest()[:8])
    return re.sub(r"[^A-Za-z0-9]", "_", "_".join(words)).upper()


def _members(holder: Any, prefix: str, *keys: str) -> Iterator[SecretField]:
    if isinstance(holder, dict):
        yield from (SecretField(prefix + key, holder, key) for key in keys if key in holder)


def _headers(headers: Any, path: str) -> Iterator[SecretField]:
    places = []
    if isinstance(headers, dict):
        places = [(f"{path}.{name}", headers, name, name) for name in headers]
    elif isinstance(headers, list):
        places = [
            (f"{path}[{index}].value", header, "value", str(header.get("name")))
            for index, header in enumerate(headers)
            if isinstance(header, dict) and "value" in header
        ]
    seen = Counter[str]()
    for place, holder, key, name in places:
        seen[name.lower()] += 1
        if isinstance(holder[key], dict) and "base64" in holder[key]:
            yield SecretField(f"{place}.base64", holder[key], "base64", name, seen[name.lower()])
        else:
            yield SecretField(place, holder, key, name, seen[name.lower()])
