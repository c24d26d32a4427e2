"""How times are written on the wire."""

from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache


@lru_cache(maxsize=4096)
def format_instant(instant: datetime) -> str:
    """RFC 3339 in UTC, to the second: for scheduled instants."""
    return instant.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def format_time(moment: datetime) -> str:
    """RFC 3339 in UTC, to the millisecond: for the times at which things happened."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def format_local(instant: datetime, offset_s: int) -> str:
    """The wall time of an instant, with its offset."""
    return instant.astimezone(timezone(timedelta(seconds=offset_s))).isoformat(timespec="seconds")
