"""`Idempotency-Key`: a response is stored together with its change, and a repeated request gets it again."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta

import orjson
from pydantic import BaseModel, RootModel, SecretStr

from scheduler.api.context import RequestContext, Response, to_json
from scheduler.api.problems import KeyReused
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage import backfills, idempotency, triggers
from schemas.errors import InvalidInput

HEADER = "Idempotency-Key"
REPLAYED_HEADER = "Idempotent-Replayed"
KEY_PATTERN = r"^[ -~]{1,255}$"
KEPT_FOR = timedelta(hours=24)

Action = Callable[[TenantTransaction], Awaitable[Response]]


async def change_once(
    context: RequestContext, body: BaseModel | None, act: Action, replay: Action | None = None
) -> Response:
    """Run `act` in the tenant's transaction, unless a request with the same key has already done so.

    With `replay` the response is not stored, as it may hold a payload, and a repeat gets the response of `replay`.
    """
    key = context.request.headers.get(HEADER)
    if key is not None and not re.fullmatch(KEY_PATTERN, key):
        raise InvalidInput(HEADER, "must be 1 to 255 printable ASCII characters")
    async with context.tenant_transaction() as tx:
        if key is None:
            return await act(tx)
        fingerprint = hashlib.sha256(orjson.dumps([context.request.path, body and body.model_dump()])).digest()
        now = await tx.now()
        stored = await idempotency.find(tx.conn, context.tenant_id, key, since=now - KEPT_FOR)
        if stored is None or await _is_of_a_former_schedule(tx, context, stored):
            response = await act(tx)
            text = "{}" if replay else to_json(response.body).decode()
            stored = idempotency.StoredResponse(fingerprint, response.status, text)
            await idempotency.save(tx.conn, context.tenant_id, key, stored, now)
            return response
        if stored.fingerprint != fingerprint:
            raise KeyReused(HEADER, "was used for a different request in the last 24 hours")
        if replay:
            return replace(await replay(tx), status=stored.status, headers={REPLAYED_HEADER: "true"})
        return Response(orjson.Fragment(stored.response), stored.status, headers={REPLAYED_HEADER: "true"})


def keyed_digest(context: RequestContext, body: BaseModel) -> BaseModel:
    """Return what to compare in place of a body that may hold secrets, which a plain hash would let someone guess."""
    text = orjson.dumps(body.model_dump(exclude_unset=True), default=SecretStr.get_secret_value)
    return RootModel[str](context.resources.key_ring.digest(text).hex())


async def _is_of_a_former_schedule(
    tx: TenantTransaction, context: RequestContext, stored: idempotency.StoredResponse
) -> bool:
    """Tell whether the key started a run or backfill of a schedule whose name, which this call uses, has a new owner.

    While nothing has taken the name, a retry still gets its response, even though the schedule is gone.
    """
    name = context.request.match_info.get("name")
    response = orjson.loads(stored.response)
    if name is None or response.get("schedule_name") != name:
        return False
    current = (await triggers.by_names(tx.conn, context.tenant_id, [name])).get(name)
    if current is None:
        return False
    if "schedule_id" in response:
        return bool(response["schedule_id"] != current.trigger_id)
    return await backfills.get(tx.conn, current.trigger_id, response["id"]) is None
