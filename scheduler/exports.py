"""Items as an export writes them: without their defaults, and with references in place of their secrets."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any
from urllib.parse import urlsplit

from scheduler.recurrence.dialects import is_one_off
from schemas.schedule_fields import defaults_for
from schemas.secret_fields import SecretField, Section, secret_fields, variable_for
from schemas.vocabulary import SYSTEM_ACTOR

_NAMES_A_CREDENTIAL = re.compile(
    r"auth|token|secret|passw|pwd|cookie|credential|(?<!idempotency.)key|signature|\bsig\b|session|jwt",
    re.IGNORECASE,
)
_QUERY_OR_TOKEN = re.compile(r"\?|[A-Za-z0-9]{20}")


def exported_schedule(schedule: Mapping[str, Any], *, all_headers: bool = False) -> dict[str, Any]:
    """Return the fields of a schedule's view that differ from the defaults.

    A header or path that looks like a credential becomes a reference. With `all_headers`, so does every header of an
    HTTP request, and a path that has a query or what may be a token.
    """
    item = {"name": schedule["name"], "recurrence": without_nulls(schedule["recurrence"])}
    item |= {field: schedule[field] for field, default in defaults_for(schedule).items() if schedule[field] != default}
    if schedule["pause"] and schedule["pause"]["actor"] != SYSTEM_ACTOR:
        item["paused"] = True
        if until := schedule["pause"].get("until"):
            item["paused_until"] = until
    rule = item["recurrence"]
    if schedule["finished"] and ("at" in rule or is_one_off(rule.get("cron", ""), rule.get("dialect"))):
        item["done"] = True
    if "delivery" in item:
        item["delivery"] = deepcopy(item["delivery"])
        cautious = all_headers and schedule["action"] == "http"
        _refer_to_secrets("schedules", item, _may_be_a_credential if cautious else _looks_like_a_credential)
    return item


def without_target_secrets(item: dict[str, Any]) -> dict[str, Any]:
    """Replace the secrets of a target's item by references, and return it."""
    _refer_to_secrets("targets", item, _is_a_targets_secret)
    return item


def without_nulls(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def _refer_to_secrets(section: Section, item: dict[str, Any], is_secret: Callable[[SecretField], bool]) -> None:
    for field in secret_fields(section, item):
        if field.value and is_secret(field):
            field.holder[field.key] = {"env": variable_for(section, item["name"], field)}


def _is_a_targets_secret(field: SecretField) -> bool:
    if field.path == "endpoint":
        url = urlsplit(field.value)  # Nothing tells a token in a path from a word, so only a bare origin is shown.
        return bool(url.path.strip("/") or url.query or url.fragment)
    return True


def _looks_like_a_credential(field: SecretField) -> bool:
    if field.header:
        return bool(_NAMES_A_CREDENTIAL.search(field.header) or field.value.lower().startswith(("bearer ", "basic ")))
    return bool(_NAMES_A_CREDENTIAL.search(field.value.partition("?")[2]))


def _may_be_a_credential(field: SecretField) -> bool:
    return bool(field.header or _QUERY_OR_TOKEN.search(field.value))
