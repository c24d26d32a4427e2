"""Checking input against its model, with faults worded for users."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scheduler.recurrence.effort import checkpoint
from schemas.errors import InvalidInput
from schemas.vocabulary import NAME_PATTERN

Model = TypeVar("Model", bound=BaseModel)

MAX_FAULTS = 10_000  # listed for one request
_MAX_FAULTS_PER_VALUE = 1000
NAME_RULE = "must be 1 to 128 letters, digits, dots, colons, _ or -, and start with a letter or digit"
_CAUSES = {
    "missing": "is required",
    "extra_forbidden": "is unknown",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}


def validated(model: type[Model], value: Any) -> Model:
    """Return the value as a `model`, or raise `InvalidInput` with every bad field and its cause."""
    checkpoint()
    try:
        return model.model_validate(value)
    except ValidationError as error:
        if error.error_count() > _MAX_FAULTS_PER_VALUE:
            raise InvalidInput("body", f"has {error.error_count():,} unknown or invalid fields") from None
        faults = [
            (_field(fault), _cause(fault))
            for fault in error.errors(include_url=False, include_input=False)
            if fault["type"] != "default_factory_not_called"  # which only follows from another field's fault
        ]
        raise InvalidInput(*faults[0], faults[1:]) from None


def _field(fault: ErrorDetails) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:128]}" for step in fault["loc"] if step != "[key]")
    return "".join(steps).removeprefix(".") or "body"


def _cause(fault: ErrorDetails) -> str:
    if fault.get("ctx", {}).get("pattern") == NAME_PATTERN:
        return NAME_RULE
    message = re.sub(r"^(Value error, |\w+ (?=should ))", "", fault["msg"]).replace("should ", "must ", 1)
    return _CAUSES.get(fault["type"], message.replace(" after validation", ""))
