"""IANA zones, read from the `tzdata` package alone so that its version says which rules were used."""

from functools import cache
from importlib.resources import files
from io import BytesIO
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

from scheduler.recurrence.wording import quoted
from schemas.errors import InvalidInput

TZDATA_VERSION: str = tzdata.IANA_VERSION


class OtherZone(InvalidInput):
    """A recurrence names a zone, `named`, and is being read in another."""

    def __init__(self, field: str, cause: str, named: str) -> None:
        super().__init__(field, cause)
        self.named = named


@cache
def zone_names() -> tuple[str, ...]:
    """Return every zone's name, old ones included, sorted."""
    return tuple(sorted(files("tzdata").joinpath("zones").read_text(encoding="ascii").split()))


def load_zone(name: str) -> ZoneInfo:
    """Return the zone of this name in any letter case. Its `key` is the IANA spelling."""
    key = iana_spelling(name)
    if key is None:
        raise InvalidInput("zone", f"{quoted(name)} is not an IANA time zone; use a name such as Europe/Paris or UTC")
    return _load(key)


def require_same_zone(name: str, zone: ZoneInfo, field: str, source: str) -> None:
    """Refuse a zone named inside a recurrence unless it is the schedule's, under any of its names.

    Every parser passes such a name here, and that is also how `zone_for` learns of it.
    """
    key = iana_spelling(name)
    if key is None:
        raise InvalidInput(field, f"{source} names {quoted(name)}, which is not an IANA time zone")
    if key != zone.key and _rules(key) != _rules(zone.key):
        raise OtherZone(field, f"{source} names the zone {key}, but the schedule's zone is {zone.key}", key)


@cache
def present_name(key: str) -> str:
    """Return today's name of a renamed zone, such as Asia/Kolkata for Asia/Calcutta."""
    lines = files("tzdata").joinpath("zoneinfo/tzdata.zi").read_text(encoding="utf-8").splitlines()
    if key in files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8").split():
        return key
    return next((line.split()[1] for line in lines if line.startswith("L ") and line.endswith(f" {key}")), key)


def iana_spelling(name: object) -> str | None:
    """Return the name as IANA spells it, or None if it is not a zone's."""
    return _spellings().get(name.lower()) if isinstance(name, str) and name.isascii() else None


@cache
def _spellings() -> dict[str, str]:
    return {name.lower(): name for name in zone_names()}


@cache
def _rules(key: str) -> bytes:
    return files("tzdata").joinpath(f"zoneinfo/{key}").read_bytes()


@cache
def _load(key: str) -> ZoneInfo:
    return ZoneInfo.from_file(BytesIO(_rules(key)), key=key)
