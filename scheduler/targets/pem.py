"""Checking a target's `tls`, and rewriting it as clean PEM. No message here quotes the input: it may hold a key."""

import base64
import re
import ssl
import textwrap
from datetime import datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding

from scheduler.targets.credentials import TlsSettings
from scheduler.targets.tls import load_client_certificate
from schemas.errors import InvalidInput
from schemas.times import format_instant

MAX_CA_CERTIFICATES = 50
MAX_CHAIN_CERTIFICATES = 10
MAX_RSA_BITS = 4096  # each handshake signs on the worker's event loop

_BOUNDARY = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")
_LAYOUT = re.compile(r"\s|\\[rn]")  # a variable or a secret store may have turned line breaks into spaces or `\n`


class _Block(NamedTuple):
    label: str
    text: str


def checked_tls(ca: str | None, client_cert: str | None, client_key: str | None, now: datetime) -> TlsSettings:
    """Return the settings without the text around the PEM blocks. One file may hold both certificate and key."""
    if ca is not None:
        ca = _as_pem(_certificates(ca, "tls.ca", MAX_CA_CERTIFICATES))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca)
        except ssl.SSLError:
            raise InvalidInput("tls.ca", "has a damaged certificate") from None
    if client_cert is None:
        if client_key is not None:
            raise InvalidInput("tls.client_cert", "is required with client_key")
        return TlsSettings(ca)
    chain = _leaf_first(_certificates(client_cert, "tls.client_cert", MAX_CHAIN_CERTIFICATES))
    _check_leaf(chain[0], now)
    client_cert, client_key = _as_pem(chain), _private_key(client_cert if client_key is None else client_key)
    _check_pair(client_cert, client_key)
    return TlsSettings(ca, client_cert, client_key)


def _blocks(text: str, field: str) -> list[_Block]:
    marks = list(_BOUNDARY.finditer(text))
    pairs = list(zip(marks[::2], marks[1::2], strict=False))
    if len(marks) % 2 or any((begin[1], end[1], begin[2]) != ("BEGIN", "END", end[2]) for begin, end in pairs):
        raise InvalidInput(field, "is cut off: each -----BEGIN line needs its -----END line")
    return [_Block(begin[2], _LAYOUT.sub("", text[begin.end() : end.start()])) for begin, end in pairs]


def _certificates(text: str, field: str, most: int) -> list[x509.Certificate]:
    blocks = [block for block in _blocks(text, field) if block.label in ("CERTIFICATE", "X509 CERTIFICATE")]
    if not blocks:
        raise InvalidInput(field, "must be PEM text with a -----BEGIN CERTIFICATE----- line, not a path or DER")
    if len(blocks) > most:
        raise InvalidInput(field, f"must have at most {most} certificates")
    try:
        return [x509.load_der_x509_certificate(base64.b64decode(block.text, validate=True)) for block in blocks]
    except (ValueError, x509.InvalidVersion):
        raise InvalidInput(field, "has a damaged certificate") from None


def _leaf_first(chain: list[x509.Certificate]) -> list[x509.Certificate]:
    """Move the certificate that issued no other to the front, where OpenSSL expects it."""
    try:
        return sorted(chain, key=lambda each: any(other != each and other.issuer == each.subject for other in chain))
    except (ValueError, TypeError):
        raise InvalidInput("tls.client_cert", "has a damaged certificate") from None


def _check_leaf(leaf: x509.Certificate, now: datetime) -> None:
    if leaf.not_valid_after_utc < now:
        raise InvalidInput("tls.client_cert", f"expired at {format_instant(leaf.not_valid_after_utc)}")
    try:
        key = leaf.public_key()
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidInput("tls.client_cert", "has a key of a kind that is not supported") from None
    if isinstance(key, RSAPublicKey) and key.key_size > MAX_RSA_BITS:
        raise InvalidInput("tls.client_cert", f"must have an RSA key of at most {MAX_RSA_BITS} bits")


def _private_key(text: str) -> str:
    keys = {block for block in _blocks(text, "tls.client_key") if block.label.endswith("PRIVATE KEY")}
    if len(keys) != 1:
        raise InvalidInput("tls.client_key", "must be PEM text with the one private key of client_cert")
    label, encoded = keys.pop()
    if label.startswith("ENCRYPTED") or encoded.startswith("Proc-Type:"):
        raise InvalidInput("tls.client_key", "has a passphrase; remove it with `openssl pkey -in FILE`")
    if not encoded.isascii():
        raise InvalidInput("tls.client_key", "is damaged")
    return "\n".join([f"-----BEGIN {label}-----", *textwrap.wrap(encoded, 64), f"-----END {label}-----", ""])


def _check_pair(client_cert: str, client_key: str) -> None:
    try:
        load_client_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), client_cert, client_key)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise InvalidInput("tls.client_key", "is not the key of client_cert") from None
        if (error.reason or "").endswith(("TOO_SMALL", "TOO_WEAK")):
            raise InvalidInput("tls.client_cert", "has a key or a signature that is too weak") from None
        raise InvalidInput("tls.client_key", "is damaged, or of a kind that is not supported") from None


def _as_pem(certificates: list[x509.Certificate]) -> str:
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
