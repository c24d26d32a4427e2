"""JSON whose numbers keep their digits, so that a payload passes through the command line unchanged."""

import json
from dataclasses import dataclass
from typing import Any

import orjson

from schemas.errors import InvalidInput

NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Digits:
    """A number that an int64 or a float would alter or write in another way."""

    text: str

    def __str__(self) -> str:
        return self.text


def read_number(text: str) -> int | float | Digits:
    if len(text) > 24:
        return Digits(text)
    number = int(text) if text.lstrip("-").isdigit() else float(text)
    return number if repr(number) == text and abs(number) < 2**63 else Digits(text)


def load_json(raw: bytes) -> Any:
    return json.loads(raw, parse_int=read_number, parse_float=read_number)


def dump_json(value: Any, *, indent: bool = False) -> bytes:
    option = orjson.OPT_PASSTHROUGH_DATACLASS | (orjson.OPT_INDENT_2 if indent else 0)
    try:
        return orjson.dumps(value, default=lambda digits: orjson.Fragment(digits.text), option=option)
    except orjson.JSONEncodeError as error:
        raise InvalidInput("a value cannot be sent as JSON", str(error)) from None
