"""From a schedule's `recurrence` and `zone` to a series, through a cache of bounded size."""

from collections.abc import Mapping
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence.anchored import AtSeries, EverySeries
from scheduler.recurrence.any_of import FIELD as ANY
from scheduler.recurrence.any_of import AnySeries, member_faults
from scheduler.recurrence.dialects import cron_series
from scheduler.recurrence.effort import checkpoint, current_tenant
from scheduler.recurrence.fair_cache import FairCache
from scheduler.recurrence.rrule import RruleSeries
from scheduler.recurrence.rrule_lines import count_rules
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import listed, quoted
from scheduler.recurrence.zones import OtherZone, load_zone
from schemas.errors import InvalidInput
from schemas.schedule_fields import MAX_RULES

MAX_LENGTHS = {"cron": 1_000, "dialect": 100, "rrule": 65_536, "every": 100, "anchor": 100, "at": 100}
MAX_LENGTH_OF_ANY = MAX_LENGTHS["rrule"]
CACHE_BYTES = 28_000_000
RRULE_CACHE_BYTES = 16_000_000  # of those


class _Rule(NamedTuple):
    kind: str
    text: str
    anchor: str | None
    dialect: str | None


class _Cached(NamedTuple):
    series: Series
    size: int


_costly = FairCache[_Cached](RRULE_CACHE_BYTES, attrgetter("size"))
_others = FairCache[_Cached](CACHE_BYTES - RRULE_CACHE_BYTES, attrgetter("size"))


def zone_for(recurrence: Mapping[str, Any], otherwise: str = "UTC") -> str:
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


def parse(recurrence: Mapping[str, Any], zone: str | None = None) -> Series:
    """Return the series of `{"cron"}`, `{"rrule"}`, `{"every", "anchor"}`, `{"at"}` or `{"any"}`.

    With no `zone`, it is in the zone that the recurrence names, or else in UTC. Raise only InvalidInput.
    """
    if zone is None:
        try:
            return parse(recurrence, "UTC")
        except OtherZone as error:
            zone = error.named
    is_any = isinstance(recurrence, Mapping) and recurrence.get("any") is not None
    rules = _members(recurrence) if is_any else (_rule(recurrence),)
    # Only these can be costly to build again. Tenants share the other kinds, as many use the same ones.
    cache, owner = (_costly, current_tenant()) if is_any or rules[0].kind == "rrule" else (_others, "")
    loaded = load_zone(zone)
    key = (is_any, rules, loaded)
    if (cached := cache.get(owner, key)) is None:
        series = _build_any(rules, loaded) if is_any else _build(rules[0], loaded)
        cached = _Cached(series, series.footprint + 2 * sum(len(rule.text) for rule in rules))
        cache.put(owner, key, cached)
    return cached.series


def _members(recurrence: Mapping[str, Any]) -> tuple[_Rule, ...]:
    members = recurrence["any"]
    if beside := [quoted(name) for name, value in recurrence.items() if name != "any" and value is not None]:
        raise InvalidInput("recurrence", f"{listed(beside[:5])} cannot stand beside any; each rule goes inside it")
    if not isinstance(members, list) or not 1 <= len(members) <= MAX_RULES:
        raise InvalidInput(ANY, f"must be a list of 1 to {MAX_RULES} rules")
    rules, faults = [], []
    for index, member in enumerate(members):
        try:
            rules.append(_rule(member, "cron, rrule, every or at"))
        except InvalidInput as error:
            faults += member_faults(error, index)
    if faults:
        raise InvalidInput(*faults[0], faults[1:])
    if (length := sum(len(rule.text) for rule in rules)) > MAX_LENGTH_OF_ANY:
        raise InvalidInput(ANY, f"is {length:,} characters long in all, and the limit is {MAX_LENGTH_OF_ANY:,}")
    return tuple(rules)


def _rule(recurrence: Mapping[str, Any], kinds: str = "cron, rrule, every, at or any") -> _Rule:
    if not isinstance(recurrence, Mapping):
        raise InvalidInput("recurrence", f"must be an object with one of {kinds}")
    texts = _texts(recurrence)
    anchor, dialect = texts.pop("anchor", None), texts.pop("dialect", None)
    if len(texts) != 1:
        raise InvalidInput("recurrence", f"needs exactly one of {kinds}, but has {listed(texts) if texts else 'none'}")
    kind, text = texts.popitem()
    if anchor is not None and kind not in ("every", "cron"):
        raise InvalidInput("recurrence.anchor", f"an anchor goes with every, not with {kind}")
    if dialect is not None and kind != "cron":
        raise InvalidInput("recurrence.dialect", f"a dialect goes with cron, not with {kind}")
    return _Rule(kind, text, anchor, dialect)


def _texts(recurrence: Mapping[str, Any]) -> dict[str, str]:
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


def _build_any(rules: tuple[_Rule, ...], zone: ZoneInfo) -> Series:
    count = sum(max(count_rules(rule.text), 1) if rule.kind == "rrule" else 1 for rule in rules)
    if count > MAX_RULES:
        raise InvalidInput(ANY, f"has {count:,} rules, counting each RRULE line, and the limit is {MAX_RULES}")
    return AnySeries([partial(_build, rule, zone) for rule in rules], zone)


def _build(rule: _Rule, zone: ZoneInfo) -> Series:
    checkpoint()
    kind, text, anchor, dialect = rule
    if kind == "cron":
        return cron_series(text, dialect, anchor, zone)
    if kind == "rrule":
        return RruleSeries(text, zone)
    if kind == "every":
        return EverySeries(text, anchor, zone)
    return AtSeries(text, zone)
