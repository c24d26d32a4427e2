"""Standard Webhooks signatures, and the proof by which an endpoint shows that it knows the secret."""

import base64
import hmac
import secrets
from collections.abc import Sequence
from datetime import datetime

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(message_id: str, sent_at: datetime, body: bytes, keys: Sequence[str]) -> list[tuple[str, str]]:
    """Return the headers, with one signature for each secret, so that a receiver may use any during a rotation."""
    timestamp = str(int(sent_at.timestamp()))
    content = f"{message_id}.{timestamp}.".encode() + body
    digests = [hmac.digest(base64.b64decode(key.removeprefix(_PREFIX)), content, "sha256") for key in keys]
    signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
    return [("webhook-id", message_id), ("webhook-timestamp", timestamp), ("webhook-signature", signatures)]


def challenge_answer(secret: str, challenge: str) -> str:
    """Return the expected answer. Its key is the secret's whole text, so that no answer can serve as a signature."""
    return hmac.digest(secret.encode(), challenge.encode(), "sha256").hex()
