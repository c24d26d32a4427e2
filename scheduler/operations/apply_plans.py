"""The id of an apply's plan. Nothing is stored: an apply computes the id again, and compares."""

import hmac
from collections.abc import Iterable
from typing import Any

import orjson

from scheduler.key_ring import KeyRing
from scheduler.recurrence.effort import checkpoint


def plan_id(key_ring: KeyRing, tenant_id: str, parts: Iterable[Any]) -> str:
    """Return a digest of JSON values. It is keyed, so that nobody can test guesses at a secret among them."""
    key = hmac.digest(key_ring.signing_key(key_ring.current_id) or b"", f"plans of {tenant_id}".encode(), "sha256")
    digest = hmac.new(key, digestmod="sha256")
    for part in parts:
        checkpoint()
        digest.update(orjson.dumps(part, option=orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE))
    return f"plan_{digest.hexdigest()[:32]}"
