"""Reads the lines of RFC 5545 text: DTSTART, RRULE, RDATE and EXDATE, with their parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.rrule_text import FIELD, Rule, Stamp, read_parts, read_rule, read_stamp, refuse
from scheduler.recurrence.wording import quoted
from scheduler.recurrence.zones import require_same_zone, require_same_zone_id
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


def read_rule_set(text: str, zone: ZoneInfo) -> RuleSet:
    lines: dict[str, list[_Line]] = {name: [] for name in _VALUE_TYPES}
    for line in _lines(text):
        _check_parameters(line, zone)
        lines[line.name].append(line)
    if len(lines["RRULE"]) > MAX_RULES:
        raise refuse(f"has {len(lines['RRULE']):,} RRULE lines, and the limit is {MAX_RULES}")
    parts = [read_parts(line.value) for line in lines["RRULE"]]
    start = _start(lines["DTSTART"], parts, zone)
    dates, exclusions = (
        tuple(stamp for line in with_checkpoints(lines[name]) for stamp in _stamps(line))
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
        if name not in _VALUE_TYPES:
            raise refuse(f"{quoted(line)} is not supported: each line starts with DTSTART, RRULE, RDATE or EXDATE")
        if not value.isascii() or not head.isprintable() or head.partition(";")[0].upper() != name:
            raise refuse(f"cannot read the {name} line {quoted(line)}")
        yield _Line(name, _PARAMETER.findall(head), value.upper().removesuffix(";"))


def _check_parameters(line: _Line, zone: ZoneInfo) -> None:
    for parameter in with_checkpoints(line.parameters):
        name, _, value = parameter.partition("=")
        if name.upper() == "TZID" and line.name != "RRULE":
            require_same_zone_id(value.strip('"'), zone, FIELD, f"the TZID of {line.name}")
        elif name.upper() == "VALUE" and value.upper() in _VALUE_TYPES[line.name]:
            continue
        elif not name.upper().startswith("X-"):
            raise refuse(f"{line.name} does not take the parameter {quoted(parameter)}")


def _start(lines: list[_Line], rules: list[dict[str, str]], zone: ZoneInfo) -> Stamp:
    """Return the start, from its own line or from the DTSTART part that some libraries write inside a rule."""
    inside = {read_stamp("DTSTART", parts.pop("DTSTART")) for parts in rules if "DTSTART" in parts}
    for name in [parts.pop("TZID") for parts in rules if "TZID" in parts]:
        require_same_zone_id(name, zone, FIELD, "the TZID of the rule")
    starts = [stamp for line in with_checkpoints(lines) for stamp in _stamps(line)]
    starts += inside.difference(starts)
    if len(starts) != 1:
        raise refuse(f"needs exactly one DTSTART, as in {_EXAMPLE}, but has {len(starts)}")
    if starts[0].moment.tzinfo:
        require_same_zone("UTC", zone, FIELD, "the Z of DTSTART")
    return starts[0]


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
