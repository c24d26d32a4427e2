"""`Idempotency-Key`: an answer is stored in the transaction that earned it, and given again to a repeat."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta

import orjson
from pydantic import BaseModel

from scheduler.api.call import Answer, Call
from scheduler.operations.context import Change
from scheduler.storage import idempotency
from schemas.errors import InvalidInput

HEADER = "Idempotency-Key"
KEY_PATTERN = r"^[ -~]{1,255}$"
KEPT_FOR = timedelta(hours=24)


async def change_once(call: Call, body: BaseModel | None, act: Callable[[Change], Awaitable[Answer]]) -> Answer:
    key = call.request.headers.get(HEADER)
    if key is not None and not re.fullmatch(KEY_PATTERN, key):
        raise InvalidInput(HEADER, "must be 1 to 255 printable ASCII characters")
    async with call.changing() as change:
        if key is None:
            return await act(change)
        fingerprint = hashlib.sha256(orjson.dumps([call.request.path, body and body.model_dump()])).digest()
        now = await change.now()
        stored = await idempotency.find(change.conn, call.tenant_id, key, since=now - KEPT_FOR)
        if stored is None:
            answer = await act(change)
            stored = idempotency.Stored(fingerprint, answer.status, orjson.dumps(answer.body).decode())
            await idempotency.save(change.conn, call.tenant_id, key, stored, now)
            return answer
        if stored.fingerprint != fingerprint:
            raise InvalidInput(HEADER, "was used for a different request in the last 24 hours")
        return Answer(orjson.Fragment(stored.response), stored.status, headers={"Idempotent-Replayed": "true"})
