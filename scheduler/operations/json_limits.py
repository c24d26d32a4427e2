"""The limits on the JSON of a request or a command, which keep it cheap to read and possible to store."""

import math
import re
from typing import Any

import orjson

from scheduler.recurrence.effort import checkpoint, with_checkpoints
from schemas.errors import InvalidInput
from schemas.free_text import UNSTORABLE
from schemas.json_text import MalformedJson, load_json

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_MEMBERS = 50_000  # of one object; the largest payload has room for fewer

_PLAIN_UP_TO_BYTES = 4096
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{},')
_COMMA = ord(",")
_ROOM_OF_OPENER = {ord("{"): MAX_MEMBERS, ord("["): math.inf}
_STRING = re.compile(r'"[^"]*(?:"|$)')
_RISKY_ESCAPE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")


def parse_json(raw: bytes) -> Any:
    """Return the value of a request's body, or refuse a body that is over a limit or cannot be stored."""
    if (position := raw.find(0)) >= 0:
        raise MalformedJson(f"is not valid JSON: there is a NUL at byte {position}; send UTF-8")
    _check_shape(raw)
    value = _load_plain(raw) or load_json(raw, unique_keys=True, checkpoint=checkpoint)
    if _RISKY_ESCAPE.search(raw):
        _check_texts(value, "")
    return value


def parse_json_with_any_text(raw: bytes) -> Any:
    """Like `parse_json`, but accept any bytes in a string. The caller must clean the strings before it stores them."""
    _check_shape(raw)
    return load_json(raw, lenient=True, unique_keys=True, checkpoint=checkpoint)


def _load_plain(raw: bytes) -> Any:
    """Return the value of a short text that is written back byte for byte, or else None.

    Such a text has no repeated key and no number that reading alters, so the slower, careful reader is not needed.
    """
    if len(raw) > _PLAIN_UP_TO_BYTES:
        return None
    try:
        value = orjson.loads(raw)
        return value if orjson.dumps(value, option=orjson.OPT_STRICT_INTEGER) == raw else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None


def _check_shape(raw: bytes) -> None:
    """Refuse too many values. Counts the punctuation outside strings, before any memory is spent on values."""
    if len(raw) <= MAX_MEMBERS and raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH:
        return
    too_many = InvalidInput("body", f"has more than {MAX_VALUES:,} JSON values")
    marks = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if marks.count(b'"') > 4 * MAX_VALUES:
        raise too_many
    checkpoint()
    # As text, because joining bytes takes 80 more of them for each piece.
    marks = _STRING.sub("", marks.replace(b'""', b"").decode()).encode()
    _check_containers(marks[: 2 * MAX_VALUES])
    if (len(marks) + marks.count(b",")) // 2 > MAX_VALUES:
        raise too_many


def _check_containers(marks: bytes) -> None:
    """Refuse deep nesting, and an object so large that building or checking it would take long without a pause."""
    enclosing: list[float] = []
    room = math.inf  # for further members of the innermost container
    for mark in with_checkpoints(marks):
        if mark == _COMMA:
            room -= 1
            if not room:
                raise InvalidInput("body", f"has an object with more than {MAX_MEMBERS:,} members")
        elif mark in _ROOM_OF_OPENER:
            enclosing.append(room)
            room = _ROOM_OF_OPENER[mark]
            if len(enclosing) > MAX_DEPTH:
                raise InvalidInput("body", f"has nesting deeper than {MAX_DEPTH} levels")
        elif enclosing:
            room = enclosing.pop()


def _check_texts(value: Any, path: str) -> None:
    checkpoint()
    if isinstance(value, str):
        if found := UNSTORABLE.search(value):
            what = "a NUL" if found[0] == "\0" else "a lone surrogate"
            raise InvalidInput(path or "body", f"contains {what} (\\u{ord(found[0]):04x}), which cannot be stored")
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_texts(key, path)
            _check_texts(item, f"{path}.{key[:64]}" if path else key[:64])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check_texts(item, f"{path}[{index}]")
