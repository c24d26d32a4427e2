"""From a schedule's `recurrence` and `zone` to a series, through a cache of bounded size."""

from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence.anchored import AtSeries, EverySeries
from scheduler.recurrence.cron import CronSeries
from scheduler.recurrence.effort import checkpoint, current_tenant
from scheduler.recurrence.fair_cache import FairCache
from scheduler.recurrence.rrule import RruleSeries
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import listed, quoted
from scheduler.recurrence.zones import OtherZone, load_zone
from schemas.errors import InvalidInput

MAX_LENGTHS = {"cron": 1_000, "rrule": 65_536, "every": 100, "anchor": 100, "at": 100}
CACHE_BYTES = 28_000_000
RRULE_CACHE_BYTES = 16_000_000  # of those


class _Cached(NamedTuple):
    series: Series
    size: int


_rrules = FairCache[_Cached](RRULE_CACHE_BYTES, attrgetter("size"))
_others = FairCache[_Cached](CACHE_BYTES - RRULE_CACHE_BYTES, attrgetter("size"))


def zone_for(recurrence: Mapping[str, str | None], otherwise: str = "UTC") -> str:
    """Return the zone of a recurrence that has none beside it: the one named inside it, or else `otherwise`.

    `otherwise` also stands if the recurrence gives another name for it, or is faulty. `parse` reports the fault.
    """
    try:
        parse(recurrence, otherwise)
    except OtherZone as error:
        return error.named
    except InvalidInput:
        pass
    return otherwise


def parse(recurrence: Mapping[str, str | None], zone: str | None = None) -> Series:
    """Return the series of `{"cron"}`, `{"rrule"}`, `{"every", "anchor"}` or `{"at"}`. Raise only InvalidInput.

    With no `zone`, it is in the zone that the recurrence names, or else in UTC.
    """
    if zone is None:
        try:
            return parse(recurrence, "UTC")
        except OtherZone as error:
            zone = error.named
    texts = _texts(recurrence)
    anchor = texts.pop("anchor", None)
    if len(texts) != 1:
        found = listed(texts) if texts else "none"
        raise InvalidInput("recurrence", f"needs exactly one of cron, rrule, every or at, but has {found}")
    kind, text = texts.popitem()
    if anchor is not None and kind != "every":
        raise InvalidInput("recurrence.anchor", f"an anchor goes with every, not with {kind}")
    # Only an rrule can be costly to build again. Tenants share the other kinds, as many use the same ones.
    cache, owner = (_rrules, current_tenant()) if kind == "rrule" else (_others, "")
    key = (kind, text, anchor, load_zone(zone))
    if (cached := cache.get(owner, key)) is None:
        checkpoint()
        series = _build(*key)
        cached = _Cached(series, series.footprint + 2 * len(text))
        cache.put(owner, key, cached)
    return cached.series


def _texts(recurrence: Mapping[str, str | None]) -> dict[str, str]:
    if not isinstance(recurrence, Mapping):
        raise InvalidInput("recurrence", "must be an object with one of cron, rrule, every or at")
    texts = {}
    for name, text in recurrence.items():
        if text is None:
            continue
        if name not in MAX_LENGTHS:
            raise InvalidInput("recurrence", f"{quoted(name)} is not one of {listed(MAX_LENGTHS, 'or')}")
        if not isinstance(text, str):
            raise InvalidInput(f"recurrence.{name}", f"must be text, not {quoted(text)}")
        if len(text) > MAX_LENGTHS[name]:
            limit = MAX_LENGTHS[name]
            raise InvalidInput(f"recurrence.{name}", f"is {len(text):,} characters long, and the limit is {limit:,}")
        texts[name] = text
    return texts


def _build(kind: str, text: str, anchor: str | None, zone: ZoneInfo) -> Series:
    if kind == "cron":
        return CronSeries(text, zone)
    if kind == "rrule":
        return RruleSeries(text, zone)
    if kind == "every":
        return EverySeries(text, anchor, zone)
    return AtSeries(text, zone)
