"""Reading and checking a request's path, query string and body."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, get_origin

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scheduler.recurrence.effort import checkpoint
from schemas.errors import InvalidInput, NotFound
from schemas.vocabulary import NAME_PATTERN

Model = TypeVar("Model", bound=BaseModel)

_MAX_FAULTS_LISTED = 1000
_NAME = re.compile(NAME_PATTERN)
_NAME_RULE = "must be 1 to 128 letters, digits, dots, colons, _ or -, and start with a letter or digit"
_CAUSES = {
    "missing": "is required",
    "extra_forbidden": "is unknown",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}


def check_path(request: web.Request) -> None:
    for part, text in request.match_info.items():
        if _NAME.fullmatch(text):
            continue
        if request.method == "PUT":
            raise InvalidInput(part, _NAME_RULE)
        raise NotFound(f"nothing has that {part}, which {_NAME_RULE}")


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


def validated(model: type[Model], value: Any) -> Model:
    checkpoint()
    try:
        return model.model_validate(value)
    except ValidationError as error:
        if error.error_count() > _MAX_FAULTS_LISTED:
            raise InvalidInput("body", f"has {error.error_count():,} unknown or invalid fields") from None
        faults = [(_field(fault), _cause(fault)) for fault in error.errors(include_url=False, include_input=False)]
        raise InvalidInput(*faults[0], faults[1:]) from None


def _field(fault: ErrorDetails) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:128]}" for step in fault["loc"] if step != "[key]")
    return "".join(steps).removeprefix(".") or "body"


def _cause(fault: ErrorDetails) -> str:
    if fault.get("ctx", {}).get("pattern") == NAME_PATTERN:
        return _NAME_RULE
    message = re.sub(r"^(Value error, |\w+ (?=should ))", "", fault["msg"]).replace("should ", "must ", 1)
    return _CAUSES.get(fault["type"], message.replace(" after validation", ""))
