"""A schedule's definition as the API takes it. Its plain options are declared in `schemas.schedule_fields`."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints, create_model

from schemas.api.base import Body, Name, Timestamp
from schemas.api.delivery import Delivery
from schemas.schedule_fields import DEFAULTS, MAX_RULES, ScheduleOptions, default_horizon_s

# How the API reads the options that are not numbers, booleans or choices.
_INPUT_TYPES: dict[Any, Any] = {datetime | None: Timestamp | None, Sequence[str]: list[Name]}
_DEFAULT_FACTORIES: dict[str, Any] = {
    "catchup_horizon_s": lambda given: default_horizon_s(given.get("missed_policy", DEFAULTS["missed_policy"])),
    "calendars": list,
}

Labels = Annotated[
    dict[
        Annotated[str, StringConstraints(min_length=1, max_length=128)],
        Annotated[str, StringConstraints(max_length=256)],
    ],
    Field(max_length=64),
]

GivenZone = Annotated[
    str | None,
    Field(max_length=64, description="An IANA time zone. By default the one that the recurrence names, or else UTC."),
]
StoredZone = Annotated[str, Field(max_length=64, description="An IANA time zone.")]


class Rule(Body):
    """Exactly one of `cron`, `rrule`, `every` and `at`."""

    cron: str | None = Field(None, examples=["0 9 * * MON-FRI"])
    dialect: str | None = Field(
        None,
        description="Whose syntax `cron` is in: `unix` (the default), `spring`, `ncrontab`, `quartz`, `aws`, `robfig` "
        "or `systemd`.",
    )
    rrule: str | None = Field(None, description="RFC 5545: a DTSTART, with RRULE, RDATE and EXDATE lines.")
    every: str | None = Field(None, description="An ISO 8601 duration.")
    anchor: str | None = Field(
        None, description="Where `every`, `rate(...)` or `@every` counts from. If omitted it is set once, to now."
    )
    at: str | None = Field(None, description="An instant, or a wall time in the zone.")


class Recurrence(Rule):
    """Exactly one of `cron`, `rrule`, `every`, `at`, `in` and `any`."""

    model_config = ConfigDict(serialize_by_alias=True)

    in_: str | None = Field(
        None,
        alias="in",
        max_length=100,
        description="An ISO 8601 duration from the request, or from a command's `occurred_at`. It is stored as `at`.",
        examples=["P14D"],
    )
    any: list[Rule] | None = Field(
        None, min_length=1, max_length=MAX_RULES, description="Several rules. Instants that coincide are one run."
    )


class _RecurrenceAndTarget(Body):
    recurrence: Recurrence
    zone: GivenZone = None
    target: Name | None = Field(None, description="A target's name. With none, a run is a `schedule.triggered` event.")


def _option_fields() -> dict[str, Any]:
    """Return the type and pydantic field of each of `ScheduleOptions`, for `create_model`."""
    declared = {}
    for option in fields(ScheduleOptions):
        factory = _DEFAULT_FACTORIES.get(option.name)
        default = {"default_factory": factory} if factory else {"default": option.default}
        declared[option.name] = (_INPUT_TYPES.get(option.type, option.type), Field(**default, **option.metadata))
    return declared


if TYPE_CHECKING:  # A type checker cannot follow `create_model`.

    class _WithOptions(_RecurrenceAndTarget, ScheduleOptions): ...
else:
    _WithOptions = create_model("_WithOptions", __base__=_RecurrenceAndTarget, **_option_fields())


class DefinitionWithoutPayload(_WithOptions):
    description: str | None = Field(None, max_length=4096)
    labels: Labels = Field(default_factory=dict)


class Definition(DefinitionWithoutPayload):
    payload: Any = Field(None, description="Any JSON, up to 256 KiB.")
    delivery: Delivery | None = None


class NamedDefinition(Definition):
    name: Name
    paused: bool | None = Field(None, description="Pause or resume it. If omitted, it stays as it is.")
    paused_until: Timestamp | None = Field(
        None, description="With `paused: true`, when the pause ends. Once that has passed, both count as omitted."
    )
    done: bool = Field(False, description="Its one-off has had its run elsewhere, so it is past however recent.")
