"""How the service is registered with its provider, and what is chosen anew for each sign-in."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator

from scheduler.sign_in.rules import Rule

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


def _protects_tokens(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if not (host and parts.scheme == "https") and not (parts.scheme == "http" and _LOOPBACK.fullmatch(host)):
        raise ValueError("must be an https URL, or an http URL on loopback")
    if parts.fragment or parts.username:
        raise ValueError("must have no fragment and no user")
    return url


SafeUrl = Annotated[str, AfterValidator(_protects_tokens)]


@dataclass(frozen=True)
class SignInOptions:
    issuer: str
    client_id: str
    client_secret: str | None = field(repr=False)
    redirect_url: str
    scopes: list[str]
    audiences: list[str]
    rules: list[Rule]
    session_hours: int
    ca_file: Path | None


class Flow(NamedTuple):
    """What must be remembered from the start of one sign-in to its end."""

    redirect_uri: str
    state: str
    nonce: str
    code_verifier: str
