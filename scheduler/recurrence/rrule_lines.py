"""Reads the lines of RFC 5545 text: DTSTART, RRULE, RDATE and EXDATE, with their parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.rrule_text import FIELD, Rule, Stamp, read_parts, read_rule, read_stamp, refuse
from scheduler.recurrence.wording import quoted
from scheduler.recurrence.zones import iana_spelling, load_zone, require_same_zone
from schemas.schedule_fields import MAX_RULES

_EXAMPLE = "DTSTART:20270105T090000 RRULE:FREQ=DAILY"
# The types that each line's VALUE parameter may name.
_VALUE_TYPES = {
    "DTSTART": ("DATE", "DATE-TIME"),
    "RRULE": ("RECUR",),
    "RDATE": ("DATE", "DATE-TIME", "PERIOD"),
    "EXDATE": ("DATE", "DATE-TIME"),
}
# An indented property is a line of its own, not the rest of a folded one.
_FOLD = re.compile(r"\r?\n[ \t](?!\s|(?:DTSTART|RRULE|EXDATE|RDATE|EXRULE)[:;])", re.IGNORECASE)
_QUOTED = r'="[^"]*"(?:,"[^"]*")*(?=[;:]|$)'
# White space ends a line, except among its parameters, where Windows zone names have it.
_LINE = re.compile(rf"(?:{'|'.join(_VALUE_TYPES)});(?:{_QUOTED}|[^:\n])*+:\S*|\S+", re.IGNORECASE)
_ESCAPED_BREAK = re.compile(rf"\\n(?:{'|'.join(_VALUE_TYPES)})[:;]")
_PARAMETER = re.compile(rf";((?:{_QUOTED}|[^;])*+)")
_DURATION = re.compile(r"\+?P(?=.)(\d+W|(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)")


@dataclass(frozen=True, slots=True)
class RuleSet:
    """The whole text. With no RRULE, `start` is one of the `dates`."""

    start: Stamp
    rules: tuple[Rule, ...]
    dates: tuple[Stamp, ...]
    exclusions: tuple[Stamp, ...]


class _Line(NamedTuple):
    name: str
    parameters: list[str]
    value: str

    @property
    def zone_ids(self) -> list[str]:
        return [each[5:].strip('"') for each in self.parameters if each[:5].upper() == "TZID="]


def read_rule_set(text: str, zone: ZoneInfo) -> RuleSet:
    lines: dict[str, list[_Line]] = {name: [] for name in _VALUE_TYPES}
    for line in _lines(text):
        _check_parameters(line)
        lines[line.name].append(line)
    if len(lines["RRULE"]) > MAX_RULES:
        raise refuse(f"has {len(lines['RRULE']):,} RRULE lines, and the limit is {MAX_RULES}")
    parts = [read_parts(line.value) for line in lines["RRULE"]]
    start = _start(lines["DTSTART"], parts, zone)
    # Once DTSTART names its zone, the other lines may be in any. Otherwise theirs stands for the whole text's.
    if not (start.moment.tzinfo or any(line.zone_ids for line in lines["DTSTART"])):
        _require_zone([*lines["RDATE"], *lines["EXDATE"]], zone)
    dates, exclusions = (
        tuple(stamp for line in with_checkpoints(lines[name]) for stamp in _stamps_in(zone, line))
        for name in ("RDATE", "EXDATE")
    )
    if not parts and not dates:
        raise refuse(f"needs an RRULE or an RDATE line, as in {_EXAMPLE}")
    rules = tuple(read_rule(each, start) for each in parts)
    return RuleSet(start, rules, dates if rules else (start, *dates), exclusions)


def count_rules(text: str) -> int:
    """Return how many RRULE lines the text has, without reading them."""
    return _FOLD.sub("", text).upper().count("FREQ=")


def _lines(text: str) -> Iterator[_Line]:
    for match in with_checkpoints(_LINE.finditer(_FOLD.sub("", text))):
        line = " ".join(match[0].split())
        head, colon, value = line.rpartition(":")
        name = line.partition(":")[0].partition(";")[0].upper()
        if not colon and ";FREQ=" in f";{line.upper()}":
            name = head = "RRULE"
        if _ESCAPED_BREAK.search(line):
            raise refuse(f"{quoted(line)} has a backslash and an n; put a space or a real line break between the lines")
        if name not in _VALUE_TYPES:
            raise refuse(f"{quoted(line)} is not supported: each line starts with DTSTART, RRULE, RDATE or EXDATE")
        if not value.isascii() or not head.isprintable() or head.partition(";")[0].upper() != name:
            raise refuse(f"cannot read the {name} line {quoted(line)}; write lines as in {_EXAMPLE}")
        yield _Line(name, _PARAMETER.findall(head), value.upper().removesuffix(";"))


def _check_parameters(line: _Line) -> None:
    for parameter in with_checkpoints(line.parameters):
        name, _, value = parameter.partition("=")
        is_zone = name.upper() == "TZID" and value and line.name != "RRULE"
        is_type = name.upper() == "VALUE" and value.upper() in _VALUE_TYPES[line.name]
        if not (is_zone or is_type or name.upper().startswith("X-")):
            raise refuse(f"{line.name} does not take the parameter {quoted(parameter)}")


def _named_zone(zone_id: str, zone: ZoneInfo, owner: str) -> ZoneInfo:
    """Return the zone that a TZID names. A Windows name that covers the schedule's zone stands for that."""
    from scheduler.recurrence.windows_zones import zone_of_windows_name

    key = iana_spelling(zone_id) or zone_of_windows_name(zone_id, zone.key)
    if key is None:
        examples = "such as Europe/Berlin or W. Europe Standard Time"
        raise refuse(f"the TZID of {owner} names {quoted(zone_id)}, which is not an IANA or Windows zone, {examples}")
    return load_zone(key)


def _require_zone(lines: list[_Line], zone: ZoneInfo) -> None:
    for line in with_checkpoints(lines):
        for zone_id in with_checkpoints(line.zone_ids):
            _require_zone_id(zone_id, zone, line.name)


def _require_zone_id(zone_id: str, zone: ZoneInfo, owner: str) -> None:
    source = f"the TZID of {owner}" + ("" if iana_spelling(zone_id) else f", {zone_id},")
    require_same_zone(_named_zone(zone_id, zone, owner).key, zone, FIELD, source)


def _start(lines: list[_Line], rules: list[dict[str, str]], zone: ZoneInfo) -> Stamp:
    """Return the start, from its own line or from the DTSTART part that some libraries write inside a rule."""
    _require_zone(lines, zone)
    inside = {read_stamp("DTSTART", parts.pop("DTSTART")) for parts in rules if "DTSTART" in parts}
    for name in [parts.pop("TZID") for parts in rules if "TZID" in parts]:
        _require_zone_id(name, zone, "the rule")
    starts = [stamp for line in with_checkpoints(lines) for stamp in _stamps(line)]
    starts += inside.difference(starts)
    if len(starts) != 1:
        raise refuse(f"needs exactly one DTSTART, as in {_EXAMPLE}, but has {len(starts)}")
    if starts[0].moment.tzinfo:
        require_same_zone("UTC", zone, FIELD, "the Z of DTSTART")
    return starts[0]


def _stamps_in(zone: ZoneInfo, line: _Line) -> list[Stamp]:
    """Return the line's dates and times, with those of another zone in UTC. A bare date is the schedule's own day."""
    own = _named_zone(line.zone_ids[0], zone, line.name) if line.zone_ids else zone
    _require_zone([line], own)
    try:
        return [
            each
            if own is zone or each.is_date or each.moment.tzinfo
            else Stamp(each.moment.replace(tzinfo=own).astimezone(UTC), is_date=False)
            for each in with_checkpoints(_stamps(line))
        ]
    except OverflowError:
        raise refuse(f"{line.name} has a time that is out of range") from None


def _stamps(line: _Line) -> list[Stamp]:
    """Return the line's dates and times. Of a period, only the start matters to a schedule."""
    stamps = []
    for value in with_checkpoints(line.value.split(",")):
        start, slash, end = value.partition("/") if line.name == "RDATE" else (value, "", "")
        if slash and not _DURATION.fullmatch(end):
            read_stamp("the end of an RDATE period", end)
        stamps.append(read_stamp(line.name, start))
    if "VALUE=DATE" in map(str.upper, line.parameters) and not all(stamp.is_date for stamp in stamps):
        raise refuse(f"{line.name} has VALUE=DATE, so it cannot have a time")
    return stamps
