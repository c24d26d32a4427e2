"""A schedule's optional fields: their types, defaults and limits, and which of them reach Kafka.

The API's model, the stored spec, schedule files and the console's defaults are all made from these declarations.
This module imports no pydantic, because the CLI reads it at start-up.
"""

# ruff: noqa: RUF009  (`_option` returns a `dataclasses.field`)

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from schemas.vocabulary import Completion, MissedPolicy, OnExcluded, OverlapPolicy, PayloadEncoding

DAY_S = 86_400
MAX_OFFSET_DAYS = 100
MAX_MOVE_DAYS = 366  # how far a run may move from its original
MAX_RULES = 20  # in one `any`


def default_horizon_s(missed_policy: str) -> int:
    """Return what an omitted `catchup_horizon_s` means. One late run beats none, but a month of them is a flood."""
    return 30 * DAY_S if missed_policy == "latest" else DAY_S


def _option(default: Any, description: str | None = None, **limits: int) -> Any:
    """Declare an option. `limits` are arguments of pydantic's `Field`, which the API enforces."""
    return field(default=default, metadata={"description": description, **limits})


@dataclass(slots=True, kw_only=True)
class ScheduleOptions:
    """The fields that are stored as the user gives them, each in the `trigger_version` column of its name."""

    late_after_s: int = _option(60, "An instant decided later than this is missed.", ge=1, le=30 * DAY_S)
    missed_policy: MissedPolicy = _option("latest", "Which missed instants still run.")
    catchup_horizon_s: int = _option(
        default_horizon_s("latest"),
        "Older missed instants never run. If omitted, 30 days under `latest` and otherwise a day.",
        ge=0,
        le=30 * DAY_S,
    )
    overlap_policy: OverlapPolicy = _option("allow", "What an instant does while a run is open.")
    completion: Completion = _option("delivery", "Whether a run ends on delivery or on a reported outcome.")
    work_timeout_s: int = _option(3600, "Silence after which a run is `unknown`.", ge=1, le=30 * DAY_S)
    deadline_s: int | None = _option(
        None, "A run that has not succeeded this long after its instant fails, and skips alert.", ge=1, le=30 * DAY_S
    )
    attempt_budget: int = _option(10, "Attempts per run.", ge=1, le=1000)
    backoff_s: float = _option(5, "The wait before the first retry. It doubles, to an hour.", ge=0, le=3600)
    disable_after_failures: int | None = _option(10, "Null turns the breaker off.", ge=1, le=1_000_000)
    disable_after_s: int | None = _option(3600, "Null turns the breaker off.", ge=0, le=365 * DAY_S)
    jitter_s: int = _option(0, "The most by which a dispatch is delayed.", ge=0, le=DAY_S)
    starts_at: datetime | None = _option(None, "No instant is earlier.")
    ends_at: datetime | None = _option(None, "No instant is later.")
    max_runs: int | None = _option(None, "Scheduled runs that were not skipped.", ge=1, le=2**31 - 1)
    calendars: Sequence[str] = _option((), "Exclusion calendars, by name.", max_length=16)
    on_excluded: OnExcluded = _option(
        "skip",
        "What becomes of an instant that a calendar excludes. All but `skip` move it to the nearest working day, "
        "and the `modified` ones turn round rather than leave the month.",
    )
    offset_days: int = _option(
        0, "Working days to count from there, forward or back.", ge=-MAX_OFFSET_DAYS, le=MAX_OFFSET_DAYS
    )
    delete_when_done: bool = _option(False)
    payload_encoding: PayloadEncoding = _option("json", "With `text` or `base64`, the payload is a string of those.")


def moves(options: ScheduleOptions) -> bool:
    """Return whether a run can land on another day than its recurrence names."""
    return options.offset_days != 0 or options.on_excluded != "skip"


# The fields of `schedule.created`, `.updated` and `.deleted`, in order. Every consumer of the topic can read them,
# so a field that is not listed here stays out of Kafka.
PUBLISHED_FIELDS = (
    "recurrence",
    "target",
    "zone",
    "late_after_s",
    "missed_policy",
    "catchup_horizon_s",
    "overlap_policy",
    "completion",
    "work_timeout_s",
    "deadline_s",
    "attempt_budget",
    "backoff_s",
    "disable_after_failures",
    "disable_after_s",
    "jitter_s",
    "starts_at",
    "ends_at",
    "max_runs",
    "calendars",
    "on_excluded",
    "offset_days",
    "delete_when_done",
    "description",
    "labels",
)

# As JSON, so a tuple becomes a list.
OPTION_DEFAULTS: dict[str, Any] = {
    option.name: [] if option.default == () else option.default for option in fields(ScheduleOptions)
}
DEFAULTS: dict[str, Any] = {
    "zone": "UTC",
    "target": None,
    "description": None,
    "labels": {},
    **OPTION_DEFAULTS,
    "payload": None,
    "delivery": None,
}


def defaults_for(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return what each omitted field means in this definition. The horizon depends on its missed policy."""
    policy = definition.get("missed_policy", DEFAULTS["missed_policy"])
    return DEFAULTS | {"catchup_horizon_s": default_horizon_s(policy)}
