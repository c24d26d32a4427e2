"""Reading and checking a request's path, query string and body."""

import re
from collections.abc import Callable
from typing import Any, get_origin

from aiohttp import web

from scheduler.operations.validation import NAME_RULE, Model, validated
from schemas.errors import InvalidInput, NotFound
from schemas.vocabulary import NAME_PATTERN

_NAME = re.compile(NAME_PATTERN)


def check_path(request: web.Request) -> None:
    for part, text in request.match_info.items():
        if _NAME.fullmatch(text):
            continue
        if request.method == "PUT":
            raise InvalidInput(part, NAME_RULE)
        raise NotFound(f"nothing has that {part}, which {NAME_RULE}")


def read_query(request: web.Request, model: type[Model]) -> Model:
    values: dict[str, Any] = {}
    for name in request.query:
        given = request.query.getall(name)
        field = model.model_fields.get(name)
        if any("\0" in text for text in given):
            raise InvalidInput(name, "contains a NUL")
        if field and get_origin(field.annotation) is list:
            values[name] = given
        elif len(given) > 1:
            raise InvalidInput(name, "is given more than once")
        else:
            values[name] = given[0]
    return validated(model, values)


def read_document(raw: bytes, parse: Callable[[bytes], Any]) -> Any:
    """Parse the body. An empty body counts as an empty object."""
    return {} if not raw or raw.isspace() else parse(raw)
