"""Checking, encrypting and decrypting a webhook's `auth` and `tls`.

Like headers, they belong to the origin with which they were given. Each is replaced whole, so only someone who has the
client secret can choose its token URL, and only someone who has the key can choose where the certificate is shown.
"""

from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime

import orjson

from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.storage.targets import StoredEndpoint, Target
from scheduler.targets.credentials import Credentials, OAuthClient, TlsSettings
from scheduler.targets.http import check_url, origin_of
from scheduler.targets.pem import checked_tls
from schemas.api.targets import TargetBody, TlsBody
from schemas.errors import InvalidInput


def with_checked_credentials(body: TargetBody) -> TargetBody:
    """Return the body with its `tls` as clean PEM, or raise `InvalidInput`."""
    if body.auth:
        check_url(body.auth.token_url, "auth.token_url")
        for name in body.headers or ():
            if name.lower() == "authorization":
                raise InvalidInput(f"headers.{name}", "cannot be given with auth, which sets it")
    if not body.tls:
        return body
    tls = checked_tls(body.tls.ca, body.tls.client_cert, body.tls.client_key, datetime.now(UTC))
    clean = TlsBody.model_construct(ca=tls.ca, client_cert=tls.client_cert, client_key=tls.client_key)
    return body.model_copy(update={"tls": clean if tls.ca or tls.client_cert else None})


def encrypt_credentials(
    key_ring: KeyRing, tenant_id: str, inheriting: StoredEndpoint, body: TargetBody
) -> StoredEndpoint:
    """Return the endpoint with the body's `auth` and `tls`. One that the body omits stays, and a null removes it."""
    endpoint = inheriting
    if "auth" in body.model_fields_set:
        auth = OAuthClient(**body.auth.model_dump(exclude={"type"})) if body.auth else None
        endpoint = endpoint._replace(auth=_encrypt(key_ring, tenant_id, auth, endpoint.auth))
    if "tls" in body.model_fields_set:
        tls = None
        if body.tls:
            tls = TlsSettings(**body.tls.model_dump(), origins=_https_origins(key_ring, tenant_id, endpoint))
        endpoint = endpoint._replace(tls=_encrypt(key_ring, tenant_id, tls, endpoint.tls))
    return endpoint


def decrypt_credentials(key_ring: KeyRing, target: Target, endpoint: StoredEndpoint) -> Credentials | None:
    if not endpoint.auth and not endpoint.tls:
        return None
    auth, tls = _decrypt_auth(key_ring, target.tenant_id, endpoint), None
    if endpoint.tls:
        tls = TlsSettings(**orjson.loads(key_ring.decrypt(target.tenant_id, endpoint.tls)))
        tls = replace(tls, origins=tuple(tls.origins))
    return Credentials(target.tenant_id, target.target_id, target.revision, auth, tls)


def _decrypt_auth(key_ring: KeyRing, tenant_id: str, endpoint: StoredEndpoint) -> OAuthClient | None:
    return OAuthClient(**orjson.loads(key_ring.decrypt(tenant_id, endpoint.auth))) if endpoint.auth else None


def _https_origins(key_ring: KeyRing, tenant_id: str, endpoint: StoredEndpoint) -> tuple[str, ...]:
    origins = {endpoint.address}
    with suppress(Undecryptable):
        if auth := _decrypt_auth(key_ring, tenant_id, endpoint):
            origins.add(origin_of(auth.token_url))
    if secure := sorted(origin for origin in origins if origin.startswith("https:")):
        return tuple(secure)
    raise InvalidInput("tls", "needs an https:// endpoint or token URL")


def _encrypt(
    key_ring: KeyRing, tenant_id: str, value: OAuthClient | TlsSettings | None, stored: bytes | None
) -> bytes | None:
    """Return the value's ciphertext, which is the stored one if the value has not changed."""
    if value is None:
        return None
    clear = orjson.dumps(asdict(value))
    with suppress(Undecryptable):
        if stored and key_ring.decrypt(tenant_id, stored) == clear:
            return stored
    return key_ring.encrypt(tenant_id, clear)
