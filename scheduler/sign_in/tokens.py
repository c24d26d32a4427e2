"""Checking a JWT against the provider's keys, its issuer, the audience and the time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jwt

from scheduler.sign_in.claims import Claims
from scheduler.sign_in.discovery import Discovery, Published
from scheduler.sign_in.errors import Refused

# Only algorithms with a public key, so that neither `none` nor a published key used as an HMAC secret can pass.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_SKEW_S = 30
_LAST_EXPIRY = 2**37  # in the year 6325


def claims_to_be_from(issuer: str, token: str) -> bool:
    """Tell whether the token is a JWT that names this issuer. It proves nothing."""
    try:
        named = jwt.decode(token, options={"verify_signature": False}).get("iss")
    except (jwt.InvalidTokenError, ValueError, RecursionError):
        return False
    return isinstance(named, str) and named.rstrip("/") == issuer.rstrip("/")


async def verify(discovery: Discovery, token: str, audiences: Sequence[str] | None, *, direct: bool = False) -> Claims:
    """Return a token's claims, or raise `Refused`. A `direct` token has just come from the provider itself."""
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise Refused("the token is not signed with one of the provider's public keys")
        claims = _decode(token, header, await discovery.current(), audiences)
        if claims is None:
            claims = _decode(token, header, await discovery.with_new_keys(at_once=direct), audiences)
    except jwt.ExpiredSignatureError:
        raise Refused("the token has expired; sign in again", cause="token_expired") from None
    except jwt.InvalidAudienceError:
        raise Refused("the token is meant for another audience") from None
    except jwt.InvalidTokenError as error:
        raise Refused(f"the token is not valid: {error}") from None
    if claims is None:
        raise Refused("the token's signature matches none of the provider's keys")
    expiry = claims["exp"]
    if not claims["sub"] or "events" in claims or not isinstance(expiry, int | float) or expiry > _LAST_EXPIRY:
        raise Refused("the token is neither an ID token nor an access token")  # a logout token has `events`
    return claims


def _decode(token: str, header: dict[str, Any], published: Published, audiences: Sequence[str] | None) -> Claims | None:
    """Return the claims of a valid token, or None if no key fits its signature."""
    algorithm = header["alg"]
    for key in published.keys:
        named = "kid" not in header or key.get("kid") == header["kid"]
        if named and key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm:
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    [algorithm],
                    audience=audiences,
                    issuer=published.metadata.issuer,
                    leeway=CLOCK_SKEW_S,
                    options={"require": ["exp", "iss", "sub"], "verify_aud": audiences is not None},
                )
    return None
