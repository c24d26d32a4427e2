"""The token with which a job reports on its own run: a JWT, one for each attempt.

It has no expiry, because a late report is always welcome. It is good for as long as the run is in history.
"""

from typing import NamedTuple

import jwt

from scheduler.key_ring import KeyRing

AUDIENCE = "duecourse:report"


class RunClaims(NamedTuple):
    tenant_id: str
    run_id: str
    jti: str


def issue_token(key_ring: KeyRing, claims: RunClaims) -> str:
    key = key_ring.signing_key(key_ring.current_id)
    assert key is not None
    body = {"aud": AUDIENCE, "tenant": claims.tenant_id, "sub": claims.run_id, "jti": claims.jti}
    return jwt.encode(body, key, "HS256", headers={"kid": key_ring.current_id.hex()})


def read_token(key_ring: KeyRing, token: str) -> RunClaims | None:
    """None unless we issued it."""
    try:
        key = key_ring.signing_key(bytes.fromhex(jwt.get_unverified_header(token).get("kid", "")))
        if key is None:
            return None
        body = jwt.decode(token, key, ["HS256"], audience=AUDIENCE)
    except (jwt.InvalidTokenError, ValueError, RecursionError):
        return None
    return RunClaims(body["tenant"], body["sub"], body["jti"])
