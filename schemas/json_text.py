"""The one reader of JSON that comes from outside: request bodies, files, Kafka records and the API's responses.

A number that an int64 or a float would alter is read as an `orjson.Fragment`, so it is written back with its digits.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import orjson

from schemas.errors import InvalidInput

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:"\[\]{}]+')
_NOT_SPACE = re.compile(r"[^ \t\n\r]|\Z")


class MalformedJson(InvalidInput):
    """The text is not JSON. `scan_json` gives the `line` of the fault."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__("body", problem)
        self.problem = problem
        self.line = line


def load_json(
    raw: bytes,
    *,
    exact: bool = True,
    lenient: bool = False,
    unique_keys: bool = False,
    checkpoint: Callable[[], None] = lambda: None,
) -> Any:
    """Return the value of a JSON text in UTF-8.

    Without `exact`, every number is an int or a float, even NaN, for a caller that checks ranges and passes nothing on.
    With `lenient`, a string may contain raw control characters and bytes that are not UTF-8.
    `checkpoint` is called for each object and exact number, so that the caller can pause a long read.
    """

    def number(text: str) -> Any:
        checkpoint()
        return read_number(text)

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        checkpoint()
        found = dict(pairs)
        if unique_keys and len(found) < len(pairs):
            repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise InvalidInput("body", f"has the duplicate key {json.dumps(repeated[:64])}")
        return found

    numbers: dict[str, Any] = {"parse_int": number, "parse_float": number, "parse_constant": _refuse_constant}
    if not exact:
        # Python refuses to read thousands of digits, and forty are as far out of every range.
        numbers = {"parse_int": lambda digits: int(digits[:40])}
    try:
        text = raw.decode("utf-8-sig", "replace" if lenient else "strict")
        return json.JSONDecoder(object_pairs_hook=members, strict=not lenient, **numbers).decode(text)
    except UnicodeDecodeError as error:
        raise MalformedJson(f"is not valid UTF-8, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise MalformedJson(
            f"is not valid JSON: {_cause(error)} at line {error.lineno}, column {error.colno}"
        ) from None
    except RecursionError:
        raise MalformedJson("is nested too deeply") from None


def dump_json(value: Any, *, indent: bool = False) -> bytes:
    """Write a value that `load_json` returned, or that a user gave."""
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else 0)
    except orjson.JSONEncodeError as error:
        raise InvalidInput("a value cannot be sent as JSON", str(error)) from None


def read_number(text: str) -> int | float | orjson.Fragment:
    """Return the value of a text that matches `NUMBER`."""
    if text.lstrip("-").isdigit():
        return whole if len(text) <= 20 and -(2**63) <= (whole := int(text)) < 2**63 else orjson.Fragment(text)
    shortest = repr(number := float(text))
    try:
        exact = shortest == text or Decimal(shortest) == Decimal(text)
    except InvalidOperation:  # an exponent beyond even Decimal
        exact = False
    return number if exact else orjson.Fragment(text)


def scan_json(text: str) -> Iterator[tuple[int, str, bool]]:
    """Yield each bracket and scalar of a file: its line, its text, and whether it is a string.

    The file may have several values in a row, as `jq` writes them. The caller must limit the nesting.
    """
    _check_syntax(text)
    line = 1
    for token in (found[0] for found in _TOKEN.finditer(text)):
        if token == "\n":
            line += 1
        elif token in ("NaN", "Infinity", "-Infinity"):
            raise MalformedJson(f"{token} is not a JSON number", line)
        else:
            yield (line, json.loads(token), True) if token.startswith('"') else (line, token, False)


def _check_syntax(text: str) -> None:
    def skip_space(position: int) -> int:
        return next(_NOT_SPACE.finditer(text, position)).start()

    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    position = skip_space(0)
    try:
        while (position := skip_space(end := decoder.raw_decode(text, position)[1])) < len(text):
            if position == end and text[end] not in "{[":
                raise json.JSONDecodeError("Extra data", text, end)
    except json.JSONDecodeError as error:
        advice = _advice(text[error.pos : error.pos + 1])
        raise MalformedJson(f"not valid JSON: {_cause(error)} at column {error.colno}{advice}", error.lineno) from None
    except RecursionError:
        return  # The caller's limit is lower than Python's, so it refuses the file within the part that was checked.


def _cause(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at").lower()


def _advice(character: str) -> str:
    if character in ("/", "#"):
        return "; JSON has no comments"
    if character in ("}", "]"):
        return "; is there a comma too many before it?"
    return '; text needs double quotes, as in "hello"' if character.isalpha() or character == "'" else ""


def _refuse_constant(name: str) -> NoReturn:
    raise MalformedJson(f"is not valid JSON: {name} is not a JSON number")
