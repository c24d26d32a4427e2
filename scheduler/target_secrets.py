"""Decrypting an http target's URL, headers and signing secrets, and the part of a URL that is no secret."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import orjson
from yarl import URL

from scheduler.key_ring import KeyRing


@lru_cache(maxsize=4096)
def origin_of(url: str) -> str:
    """Return the scheme, host and port of a URL, spelt in one way only."""
    return str(URL(url).origin())


def open_url(key_ring: KeyRing, tenant_id: str, endpoint: str, url: bytes | None) -> str:
    """Return the whole URL, topic or command. A URL stays in `endpoint` from a migration until it is encrypted."""
    return key_ring.decrypt(tenant_id, url).decode() if url else endpoint


def open_headers(key_ring: KeyRing, tenant_id: str, headers: bytes | None) -> dict[str, str]:
    return orjson.loads(key_ring.decrypt(tenant_id, headers)) if headers else {}


def overlapping_secrets(
    key_ring: KeyRing, tenant_id: str, secrets: bytes | None, until: Sequence[datetime], now: datetime
) -> dict[str, datetime]:
    """Return the previous secrets that still sign, newest first, each with the end of its overlap."""
    if not secrets or all(end <= now for end in until):
        return {}
    lines = key_ring.decrypt(tenant_id, secrets).decode().splitlines()
    return {secret: end for secret, end in zip(lines, until, strict=True) if now < end}
