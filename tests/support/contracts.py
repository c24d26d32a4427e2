"""Checking an event against the committed JSON Schemas, as a consumer would."""

import json
from functools import cache
from importlib.resources import files

from jsonschema import Draft202012Validator


def contract(name):
    return json.loads(files("schemas.contracts").joinpath(name).read_text(encoding="utf-8"))


@cache
def _validators():
    """One for each type, so that a failure names the field and not just "none of eleven"."""
    validators = {}
    for topic in ("schedule-events", "schedule-dlq"):
        schema = contract(f"events/{topic}.json")
        for choice in schema["oneOf"]:
            kind = schema["$defs"][choice["$ref"].rpartition("/")[2]]["properties"]["type"]["const"]
            validators[kind] = Draft202012Validator(
                {**choice, "$defs": schema["$defs"]}, format_checker=Draft202012Validator.FORMAT_CHECKER
            )
    return validators


def assert_valid_event(envelope):
    """Takes a record of either topic or the body of a delivery to a target, parsed or as JSON text."""
    if isinstance(envelope, bytes | str):
        envelope = json.loads(envelope)
    kind = envelope.get("type")
    assert kind in _validators(), f"{kind!r} is not a type that we publish"
    faults = [f"{error.json_path}: {error.message}" for error in _validators()[kind].iter_errors(envelope)]
    assert not faults, f"a {kind} event breaks its contract: " + "; ".join(faults)
