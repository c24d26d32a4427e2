"""JSON that is kept in memory by the thousand."""

import orjson


def compact_json(value: object) -> bytes:
    """What orjson returns holds on to its buffer of 4 KiB or more, however short the text. A copy does not."""
    return memoryview(orjson.dumps(value)).tobytes()
