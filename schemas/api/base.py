"""What all request bodies have in common."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

from schemas.vocabulary import NAME_PATTERN

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d:\d\d)", re.ASCII)
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)


def parse_timestamp(value: Any) -> datetime:
    if isinstance(value, str) and _RFC_3339.fullmatch(value):
        value = datetime.fromisoformat(value.upper())
    if not isinstance(value, datetime) or value.tzinfo is None:
        raise ValueError("must be an RFC 3339 time with an offset, such as 2027-01-05T09:00:00Z")
    if not EARLIEST <= value < LATEST:
        raise ValueError("must be between the years 1970 and 8999")
    return value.astimezone(UTC)


Timestamp = Annotated[datetime, BeforeValidator(parse_timestamp)]
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]


class Body(BaseModel):
    """A request body: unknown fields are refused, and no value is converted to another type."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
