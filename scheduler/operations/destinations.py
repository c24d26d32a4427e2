"""Where a target's requests go, and which stored headers may go with them.

Headers are credentials, so they belong to the URL with which they were given. A new URL inherits them only from a URL
of the same origin.
"""

from contextlib import suppress
from typing import NamedTuple

import orjson

from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.storage.targets import Target
from scheduler.target_secrets import open_headers, open_url, origin_of


class Destination(NamedTuple):
    """A topic, a command, or an origin with its encrypted URL and headers."""

    endpoint: str
    url: bytes | None = None
    headers: bytes | None = None


def current(target: Target) -> Destination:
    return Destination(target.endpoint, target.url, target.headers)


def pending(target: Target) -> Destination | None:
    if target.pending_endpoint is None:
        return None
    return Destination(target.pending_endpoint, target.pending_url, target.pending_headers)


def to_verify(target: Target) -> Destination:
    return pending(target) or current(target)


def has_url(key_ring: KeyRing, tenant_id: str, destination: Destination | None, url: str) -> bool:
    with suppress(Undecryptable):  # a new URL is the cure
        return destination is not None and open_url(key_ring, tenant_id, destination.endpoint, destination.url) == url
    return False


def requested(key_ring: KeyRing, target: Target, url: str, headers: dict[str, str] | None) -> Destination:
    """Return the destination that a write asks for. What it does not change keeps its ciphertext."""
    tenant_id, origin = target.tenant_id, origin_of(url)
    related = [each for each in (pending(target), current(target)) if each and origin_of(each.endpoint) == origin]
    same = next((each for each in related if has_url(key_ring, tenant_id, each, url)), None)
    sealed_url = same.url if same and same.url else key_ring.encrypt(tenant_id, url.encode())
    inherited = (same or related[0]).headers if related else None
    with suppress(Undecryptable):  # new headers are the cure
        if headers is None or headers == open_headers(key_ring, tenant_id, inherited):
            return Destination(origin, sealed_url, inherited)
    return Destination(origin, sealed_url, key_ring.encrypt(tenant_id, orjson.dumps(headers)) if headers else None)
