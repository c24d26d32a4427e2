"""A definition's optional fields. The API's own model takes too long to import, so a test holds the two equal."""

from collections.abc import Mapping
from typing import Any

from schemas.vocabulary import default_horizon_s

DEFAULTS: dict[str, Any] = {
    "zone": "UTC",
    "target": None,
    "description": None,
    "labels": {},
    "late_after_s": 60,
    "missed_policy": "latest",
    "catchup_horizon_s": default_horizon_s("latest"),
    "overlap_policy": "allow",
    "completion": "delivery",
    "work_timeout_s": 3600,
    "attempt_budget": 10,
    "backoff_s": 5,
    "disable_after_failures": 10,
    "disable_after_s": 3600,
    "jitter_s": 0,
    "starts_at": None,
    "ends_at": None,
    "max_runs": None,
    "calendars": [],
    "delete_when_done": False,
    "payload": None,
}


def defaults_for(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return what each omitted field means in this definition. The horizon depends on its missed policy."""
    policy = definition.get("missed_policy", DEFAULTS["missed_policy"])
    return DEFAULTS | {"catchup_horizon_s": default_horizon_s(policy)}
