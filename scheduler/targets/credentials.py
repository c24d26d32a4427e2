"""How an `http` target proves who calls it, and whom it trusts: its `auth` and its `tls`, decrypted."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, repr=False)
class OAuthClient:
    token_url: str
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class TlsSettings:
    """Certificates and a key, as clean PEM."""

    ca: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    # The origins for which the client certificate was given. No other is shown it.
    origins: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    """The credentials of one revision of a target."""

    tenant_id: str
    target_id: str
    revision: int
    auth: OAuthClient | None = None
    tls: TlsSettings | None = None
