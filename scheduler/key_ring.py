"""Encryption at rest, and the keys that sign run tokens.

An encrypted value is a 4-byte key id, a 12-byte nonce and AES-256-GCM ciphertext. The tenant's id is its associated
data, so a value that is copied to another tenant cannot be decrypted.
"""

import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from schemas.errors import DuecourseError

KEY_ID_BYTES = 4
_NONCE_END = KEY_ID_BYTES + 12


class Undecryptable(DuecourseError):
    """A stored value is damaged, or its key is not in DUECOURSE_SECRET_KEYS."""


def _derive(secret: str, purpose: bytes, length: int) -> bytes:
    return HKDF(SHA256(), length, salt=b"duecourse", info=purpose).derive(secret.encode())


class KeyRing:
    """The keys of DUECOURSE_SECRET_KEYS. The first encrypts, and any of them decrypts."""

    def __init__(self, secrets: Sequence[str]) -> None:
        ids = [_derive(secret, b"id", KEY_ID_BYTES) for secret in secrets]
        self.ids = [key_id.hex() for key_id in ids]
        self.current_id = ids[0] if ids else b""  # commands that read no secret have no keys
        self._ciphers = {i: AESGCM(_derive(secret, b"at rest", 32)) for i, secret in zip(ids, secrets, strict=True)}
        self._signers = {i: _derive(secret, b"run tokens", 32) for i, secret in zip(ids, secrets, strict=True)}
        self._digest_keys = [_derive(secret, b"digests", 32) for secret in secrets]

    def encrypt(self, tenant_id: str, clear: bytes) -> bytes:
        nonce = os.urandom(12)
        return self.current_id + nonce + self._ciphers[self.current_id].encrypt(nonce, clear, tenant_id.encode())

    def decrypt(self, tenant_id: str, encrypted: bytes) -> bytes:
        key_id = encrypted[:KEY_ID_BYTES]
        if key_id not in self._ciphers:
            raise Undecryptable(f"a value is encrypted with key {key_id.hex()}, which is not in DUECOURSE_SECRET_KEYS")
        try:
            return self._ciphers[key_id].decrypt(
                encrypted[KEY_ID_BYTES:_NONCE_END], encrypted[_NONCE_END:], tenant_id.encode()
            )
        except (InvalidTag, ValueError):
            raise Undecryptable("an encrypted value is damaged, or belongs to another tenant") from None

    def digest(self, message: bytes) -> bytes:
        """Return 32 bytes that follow from the message, and that nobody can work out without the first key."""
        return hmac.digest(self._digest_keys[0], message, "sha256")

    def signing_key(self, key_id: bytes) -> bytes | None:
        return self._signers.get(key_id)
