"""From a schedule's `recurrence` and `zone` to a series, through a cache of bounded size."""

from collections import OrderedDict
from collections.abc import Mapping
from threading import Lock
from zoneinfo import ZoneInfo

from scheduler.recurrence.anchored import AtSeries, EverySeries
from scheduler.recurrence.cron import CronSeries
from scheduler.recurrence.rrule import RruleSeries
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import listed, quoted
from scheduler.recurrence.zones import load_zone
from schemas.errors import InvalidInput

MAX_LENGTHS = {"cron": 1_000, "rrule": 65_536, "every": 100, "anchor": 100, "at": 100}
CACHE_BYTES = 24_000_000

# The kind, its text, the anchor and the zone.
_Key = tuple[str, str, str | None, ZoneInfo]


class _SeriesCache:
    """Drops the least recently used by size, because one rule can weigh as much as a thousand others."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[_Key, Series] = OrderedDict()
        self._lock = Lock()

    def get(self, key: _Key) -> Series:
        with self._lock:
            if (known := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
                return known
        built = _build(*key)
        with self._lock:
            series = self._entries.setdefault(key, built)
            if series is built:
                self._room -= _weight(key, series)
            while self._room < 0:
                self._room += _weight(*self._entries.popitem(last=False))
        return series


_cache = _SeriesCache(CACHE_BYTES)


def parse(recurrence: Mapping[str, str | None], zone: str) -> Series:
    """The series of `{"cron"}`, `{"rrule"}`, `{"every", "anchor"}` or `{"at"}`. Raises only InvalidInput."""
    texts = _texts(recurrence)
    anchor = texts.pop("anchor", None)
    if len(texts) != 1:
        found = listed(texts) if texts else "none"
        raise InvalidInput("recurrence", f"needs exactly one of cron, rrule, every or at, but has {found}")
    kind, text = texts.popitem()
    if anchor is not None and kind != "every":
        raise InvalidInput("recurrence.anchor", f"an anchor goes with every, not with {kind}")
    return _cache.get((kind, text, anchor, load_zone(zone)))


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


def _weight(key: _Key, series: Series) -> int:
    return series.footprint + 2 * len(key[1])
