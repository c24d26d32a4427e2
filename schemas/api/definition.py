"""A schedule's definition: all that a version holds."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from schemas.api.base import Body, Name, Timestamp
from schemas.vocabulary import Completion, MissedPolicy, OverlapPolicy, default_horizon_s

DAY_S = 86_400

Labels = Annotated[
    dict[
        Annotated[str, StringConstraints(min_length=1, max_length=128)],
        Annotated[str, StringConstraints(max_length=256)],
    ],
    Field(max_length=64),
]


class Recurrence(Body):
    """Exactly one of `cron`, `rrule`, `every` and `at`."""

    cron: str | None = Field(None, examples=["0 9 * * MON-FRI"])
    rrule: str | None = Field(None, description="RFC 5545: a DTSTART, an RRULE and any EXDATE lines.")
    every: str | None = Field(None, description="An ISO 8601 duration.")
    anchor: str | None = Field(None, description="Where `every` counts from. If omitted it is set once, to now.")
    at: str | None = Field(None, description="An instant, or a wall time in the zone.")


class Terms(Body):
    """A definition without its payload."""

    recurrence: Recurrence
    zone: str = Field("UTC", max_length=64, description="An IANA time zone.")
    target: Name | None = Field(None, description="A target's name. With none, a run is a `schedule.triggered` event.")
    late_after_s: int = Field(60, ge=1, le=30 * DAY_S, description="An instant decided later than this is missed.")
    missed_policy: MissedPolicy = Field("latest", description="Which missed instants still run.")
    catchup_horizon_s: int = Field(
        default_factory=lambda fields: default_horizon_s(fields.get("missed_policy", "latest")),
        ge=0,
        le=30 * DAY_S,
        description="Older missed instants never run. If omitted, 30 days under `latest` and otherwise a day.",
    )
    overlap_policy: OverlapPolicy = Field("allow", description="What an instant does while a run is open.")
    completion: Completion = Field("delivery", description="Whether a run ends on delivery or on a reported outcome.")
    work_timeout_s: int = Field(3600, ge=1, le=30 * DAY_S, description="Silence after which a run is `unknown`.")
    attempt_budget: int = Field(10, ge=1, le=1000, description="Attempts per run.")
    backoff_s: float = Field(5, ge=0, le=3600, description="The wait before the first retry. It doubles, to an hour.")
    disable_after_failures: int | None = Field(10, ge=1, le=1_000_000, description="Null turns the breaker off.")
    disable_after_s: int | None = Field(3600, ge=0, le=365 * DAY_S, description="Null turns the breaker off.")
    jitter_s: int = Field(0, ge=0, le=DAY_S, description="The most by which a dispatch is delayed.")
    starts_at: Timestamp | None = Field(None, description="No instant is earlier.")
    ends_at: Timestamp | None = Field(None, description="No instant is later.")
    max_runs: int | None = Field(None, ge=1, le=2**31 - 1, description="Scheduled runs that were not skipped.")
    calendars: list[Name] = Field(default_factory=list, max_length=16, description="Exclusion calendars, by name.")
    delete_when_done: bool = False
    description: str | None = Field(None, max_length=4096)
    labels: Labels = Field(default_factory=dict)


class Definition(Terms):
    payload: Any = Field(None, description="Any JSON, up to 256 KiB.")


class NamedDefinition(Definition):
    name: Name
    paused: bool | None = Field(None, description="Pause or resume it. If omitted, it stays as it is.")
    done: bool = Field(False, description="Its one-off has had its run elsewhere, so it is past however recent.")
