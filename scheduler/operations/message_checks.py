"""Checking what a schedule sends: its payload against its encoding, and its `delivery` against its target."""

from contextlib import suppress

import orjson

from scheduler.key_ring import KeyRing, Undecryptable
from scheduler.operations.target_secrets import decrypt_headers, decrypt_url
from scheduler.storage.targets import Target
from scheduler.targets.delivery import delivery_from_json, payload_as_bytes
from scheduler.targets.registry import KINDS
from schemas.api.definition import Definition
from schemas.api.delivery import MAX_DELIVERY_BYTES
from schemas.errors import InvalidInput
from schemas.json_bytes import compact_json
from schemas.vocabulary import MAX_PAYLOAD_BYTES


def payload_json(definition: Definition) -> bytes:
    """Return the payload as it is stored."""
    payload, encoding = compact_json(definition.payload), definition.payload_encoding
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InvalidInput("payload", f"is {len(payload):,} bytes as JSON, and the limit is 256 KiB")
    if encoding != "json" and definition.payload is not None:
        if not payload.startswith(b'"'):
            raise InvalidInput("payload", f"must be a string or null, because payload_encoding is {encoding}")
        try:
            payload_as_bytes(payload, encoding)
        except ValueError as error:
            raise InvalidInput("payload", str(error)) from None
    return payload


def delivery_json(definition: Definition) -> bytes | None:
    """Return the delivery as it is stored, or None if it says nothing. An empty key says something."""
    if definition.delivery is None:
        return None
    given = definition.delivery.model_dump()
    fields = {name: value for name, value in given.items() if value or (name, value) == ("key", "")}
    delivery = compact_json(fields)
    if len(delivery) > MAX_DELIVERY_BYTES:
        raise InvalidInput("delivery", f"is {len(delivery):,} bytes as JSON, and the limit is 32 KiB")
    return delivery if fields else None


def same_delivery(key_ring: KeyRing, tenant_id: str, encrypted: bytes, delivery: bytes) -> bool:
    """Return whether a stored delivery equals this one. One that cannot be decrypted does not."""
    with suppress(Undecryptable):
        return bool(orjson.loads(key_ring.decrypt(tenant_id, encrypted)) == orjson.loads(delivery))
    return False


def check_delivery(key_ring: KeyRing, stored: bytes, target: Target | None) -> None:
    """Raise `InvalidInput` if the delivery does not suit the target, as it is or as it will be once verified."""
    delivery = delivery_from_json(stored)
    if target is None:
        raise InvalidInput(f"delivery.{delivery.given[0]}", "needs a target, and this schedule has none")
    for endpoint in filter(None, [target.current, target.pending]):
        address, own_headers = endpoint.address, ["Authorization"] if endpoint.auth else []
        with suppress(Undecryptable):  # Whatever the target has still wins when a run is sent.
            address = decrypt_url(key_ring, target, endpoint)
            own_headers += decrypt_headers(key_ring, target, endpoint)
        KINDS[target.kind].check_delivery(delivery, address, own_headers)
