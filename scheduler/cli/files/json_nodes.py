"""JSON as nodes. YAML's reader is not used for it, because that refuses escaped emoji and long keys."""

import json
import re

from scheduler.cli.files.nodes import MAX_DEPTH, Node, TreeBuilder
from scheduler.cli.files.text import Source

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:"\[\]{}]+')
_SPACE = re.compile(r"[ \t\n\r]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(source: Source) -> list[Node]:
    """One value, or several in a row as `jq` writes them."""
    _check_syntax(source)
    tree = TreeBuilder(source)
    line = 1
    for found in _TOKEN.finditer(source.text):
        token = found[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            tree.open({} if token == "{" else [], line)
        elif token in ("}", "]"):
            tree.close()
        elif token.startswith('"'):
            if _SURROGATE.search(text := json.loads(token)):
                raise source.fault(line, "a text holds half of a surrogate pair, or bytes that are not UTF-8")
            tree.scalar(text, line, quoted=True)
        elif token in ("NaN", "Infinity", "-Infinity"):
            raise source.fault(line, f"{token} is not a JSON number")
        else:
            tree.scalar(token, line, quoted=False)
    return tree.documents


def _check_syntax(source: Source) -> None:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    position = _past_space(source.text, 0)
    try:
        while True:
            end = decoder.raw_decode(source.text, position)[1]
            position = _past_space(source.text, end)
            if position == len(source.text):
                return
            if position == end and source.text[end] not in "{[":
                raise json.JSONDecodeError("Extra data", source.text, end)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").lower()
        advice = _advice(source.text[error.pos : error.pos + 1])
        raise source.fault(error.lineno, f"not valid JSON: {cause} at column {error.colno}{advice}") from None
    except RecursionError:
        raise source.fault(source.line_at(position), f"the nesting is deeper than {MAX_DEPTH} levels") from None


def _advice(character: str) -> str:
    if character in ("/", "#"):
        return "; JSON has no comments"
    if character in ("}", "]"):
        return "; is there a comma too many before it?"
    return '; text needs double quotes, as in "hello"' if character.isalpha() or character == "'" else ""


def _past_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
