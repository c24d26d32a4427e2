"""Reading JSON that came from outside, so that it can be stored and written back as it was meant."""

import json
import math
import re
from collections import Counter
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import orjson

from scheduler.recurrence.effort import checkpoint, with_checkpoints
from schemas.errors import InvalidInput
from schemas.free_text import UNSTORABLE

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_MEMBERS = 50_000  # of one object; the largest payload has room for fewer

_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{},')
_COMMA = ord(",")
_ROOM_OF_OPENER = {ord("{"): MAX_MEMBERS, ord("["): math.inf}
_STRING = re.compile(r'"[^"]*(?:"|$)')
_RISKY_ESCAPE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")


class MalformedJson(InvalidInput):
    """The text is not JSON at all."""


def parse_json(raw: bytes) -> Any:
    """The value of a JSON text. A number that an int64 or a float would alter is an `orjson.Fragment`."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise MalformedJson("body", f"is not valid UTF-8, at byte {error.start}") from None
    if (position := raw.find(0)) >= 0:
        raise MalformedJson("body", f"is not valid JSON: there is a NUL at byte {position}")
    _check_shape(raw)
    value = _decode(_DECODER, text)
    if _RISKY_ESCAPE.search(raw):
        _check_texts(value, "")
    return value


def parse_json_with_any_text(raw: bytes) -> Any:
    """Like `parse_json`, but a string may hold raw control characters and bytes that are not UTF-8.

    The caller must clean the strings before it stores them.
    """
    _check_shape(raw)
    return _decode(_LENIENT_DECODER, raw.decode("utf-8-sig", errors="replace"))


def _decode(decoder: json.JSONDecoder, text: str) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").lower()
        raise MalformedJson(
            "body", f"is not valid JSON: {cause} at line {error.lineno}, column {error.colno}"
        ) from None


def _check_shape(raw: bytes) -> None:
    """Measures by the punctuation outside strings, before any memory is spent on values."""
    too_many = InvalidInput("body", f"holds more than {MAX_VALUES:,} JSON values")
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
            raise InvalidInput(path or "body", f"holds {what} (\\u{ord(found[0]):04x}), which cannot be stored")
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_texts(key, path)
            _check_texts(item, f"{path}.{key[:64]}" if path else key[:64])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check_texts(item, f"{path}[{index}]")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    checkpoint()
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise InvalidInput("body", f"has the duplicate key {json.dumps(repeated[:64])}")
    return members


def _integer(text: str) -> int | orjson.Fragment:
    checkpoint()
    if len(text) <= 20 and -(2**63) <= (number := int(text)) < 2**63:
        return number
    return orjson.Fragment(text)


def _fraction(text: str) -> float | orjson.Fragment:
    checkpoint()
    number = float(text)
    shortest = repr(number)
    try:
        exact = shortest == text or Decimal(shortest) == Decimal(text)
    except InvalidOperation:  # an exponent beyond even Decimal
        exact = False
    return number if exact else orjson.Fragment(text)


def _constant(name: str) -> NoReturn:
    raise MalformedJson("body", f"is not valid JSON: {name} is not a JSON number")


_DECODER, _LENIENT_DECODER = (
    json.JSONDecoder(
        object_pairs_hook=_object, parse_int=_integer, parse_float=_fraction, parse_constant=_constant, strict=strict
    )
    for strict in (True, False)
)
