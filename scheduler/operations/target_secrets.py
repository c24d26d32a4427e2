"""Encrypting and decrypting a webhook's URL, headers and signing secrets.

Headers are credentials, so they belong to the URL with which they were given. A new URL inherits them, and `auth`
and `tls`, only from a URL of the same origin.
"""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import orjson

from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_credentials import decrypt_credentials
from scheduler.storage.targets import StoredEndpoint, Target
from scheduler.targets.credentials import Credentials
from scheduler.targets.http import origin_of
from scheduler.targets.sender import SendRequest


class ResolvedTarget(NamedTuple):
    """A target with all that sending needs, decrypted."""

    target: Target
    endpoint: str  # with a URL's path and query, so it must never be recorded
    timeout_s: float
    secrets: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]
    credentials: Credentials | None

    def request(self, message_id: str, body: bytes, sent_at: datetime) -> SendRequest:
        return SendRequest(
            message_id,
            self.target.tenant_id,
            self.endpoint,
            body,
            sent_at,
            self.timeout_s,
            self.secrets,
            self.headers,
            target_id=self.target.target_id,
            credentials=self.credentials,
            retry_statuses=tuple(self.target.retry_statuses),
        )


def resolve(key_ring: KeyRing, target: Target, endpoint: StoredEndpoint, now: datetime) -> ResolvedTarget:
    """Decrypt what is needed to send to one of the target's endpoints."""
    url, headers = decrypt_url(key_ring, target, endpoint), decrypt_headers(key_ring, target, endpoint)
    secrets = (decrypt_secret(key_ring, target), *previous_secrets(key_ring, target, now)) if target.secret else ()
    credentials = decrypt_credentials(key_ring, target, endpoint)
    return ResolvedTarget(target, url, target.timeout_s, secrets, tuple(headers.items()), credentials)


def decrypt_url(key_ring: KeyRing, target: Target, endpoint: StoredEndpoint) -> str:
    """Return the whole URL, topic or command. After an upgrade, a URL is in `address` until a worker encrypts it."""
    return key_ring.decrypt(target.tenant_id, endpoint.url).decode() if endpoint.url else endpoint.address


def decrypt_headers(key_ring: KeyRing, target: Target, endpoint: StoredEndpoint) -> dict[str, str]:
    return orjson.loads(key_ring.decrypt(target.tenant_id, endpoint.headers)) if endpoint.headers else {}


def decrypt_secret(key_ring: KeyRing, target: Target) -> str:
    return key_ring.decrypt(target.tenant_id, target.secret or b"").decode()


def previous_secrets(key_ring: KeyRing, target: Target, now: datetime) -> dict[str, datetime]:
    """Return the previous secrets that still sign, newest first, each with the end of its overlap."""
    if not target.previous_secrets or all(end <= now for end in target.previous_secrets_until):
        return {}
    secrets = key_ring.decrypt(target.tenant_id, target.previous_secrets).decode().splitlines()
    return {secret: end for secret, end in zip(secrets, target.previous_secrets_until, strict=True) if now < end}


def has_url(key_ring: KeyRing, target: Target, endpoint: StoredEndpoint, url: str) -> bool:
    """Return whether the endpoint is this URL. One that cannot be decrypted is not, so that a write replaces it."""
    with suppress(Undecryptable):
        return decrypt_url(key_ring, target, endpoint) == url
    return False


def encrypt_endpoint(key_ring: KeyRing, target: Target, url: str, headers: dict[str, str] | None) -> StoredEndpoint:
    """Return the endpoint that a write asks for. What the write does not change keeps its ciphertext."""
    tenant_id, origin = target.tenant_id, origin_of(url)
    related = [each for each in (target.pending, target.current) if each and origin_of(each.address) == origin]
    same = next((each for each in related if has_url(key_ring, target, each, url)), None)
    encrypted_url = same.url if same and same.url else key_ring.encrypt(tenant_id, url.encode())
    inheriting = (same or next(iter(related), StoredEndpoint(origin)))._replace(address=origin, url=encrypted_url)
    with suppress(Undecryptable):  # the new headers replace those that cannot be decrypted
        if headers is None or headers == decrypt_headers(key_ring, target, inheriting):
            return inheriting
    return inheriting._replace(headers=key_ring.encrypt(tenant_id, orjson.dumps(headers)) if headers else None)
