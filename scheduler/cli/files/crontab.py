"""User and system crontabs, read as Vixie cron, cronie and the BSDs read them."""

import hashlib
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from scheduler.cli.files.conversion import (
    NEVER_DUE,
    ONLY_THE_DELIVERY,
    ORIGIN_LABEL,
    Conversion,
    is_never_due,
    name_from,
)
from scheduler.cli.files.crontab_random import with_values_drawn
from scheduler.cli.files.crontab_users import LAUNCHERS, USER, has_users
from scheduler.cli.files.text import BadFile, Source
from scheduler.recurrence import load_zone, parse
from schemas.errors import InvalidInput

MAX_LINE = 10_000
_VARIABLE = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_.-]*)\s*=\s*(.*)")
_SIXTH_FIELD = re.compile(r"[0-9*?][0-9*?,/#L-]*|((mon|tue|wed|thu|fri|sat|sun)[,-]?)+", re.IGNORECASE)
_PERCENT = re.compile(r"\\.|%")
_MAIL_VARIABLES = {"MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"}
_PREAMBLES = {"cd", "test", "[", "source", "export", "sleep", "command", "umask"}
_SEPARATORS = {"&&", "||", ";"}
_NO_PROGRAM = re.compile(r"=|^[-({]|^[0-9]+[smh]?$")
_FLAGS = re.compile(r"(?:-[A-Za-z]+(?:\s+|$))*")
_FLAG_NOTES = {
    "n": "-n is not carried over: no mail is sent, and failures are events on Kafka",
    "q": "-q is not carried over: every run is recorded",
    "s": f"-s becomes `overlap_policy: skip`, which {ONLY_THE_DELIVERY}",
}


@dataclass
class _Settings:
    """What the variable lines so far have set."""

    zone: str | None = None
    jitter_s: int = 0
    env: dict[str, str] = field(default_factory=dict)


def convert_crontab(source: Source, zone: str, system: bool | None) -> Conversion:
    """Convert a crontab. `system` says whether a user precedes each command; with None, the lines decide."""
    result = Conversion(source)
    stripped = ((number, line.strip()) for number, line in enumerate(source.text.split("\n"), 1))
    lines = [(number, line) for number, line in stripped if line and not line.startswith("#")]
    if system is None:
        jobs = ((number, _split_job(line)[1]) for number, line in lines if not _VARIABLE.match(line))
        system = has_users(result, [(number, text[:MAX_LINE]) for number, text in jobs if text])
    settings = _Settings()
    for number, line in lines:
        try:
            if len(line) > MAX_LINE:
                raise InvalidInput("line", f"the line is longer than {MAX_LINE:,} characters")
            if variable := _VARIABLE.fullmatch(line):
                _set_variable(result, number, settings, variable[1], _unquoted(variable[2]))
            else:
                _add_job(result, number, line, settings, zone, system)
        except BadFile:
            raise
        except InvalidInput as error:
            if is_never_due(error):
                result.note(number, f"this job {NEVER_DUE}")
            else:
                result.refuse(number, error.faults[0][1])
    return result


def _split_job(line: str) -> tuple[str, str]:
    """Split a line after its time fields. To cronie, a leading `-` means that the job is not logged."""
    line = line.removeprefix("-")
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count)
    return " ".join(words[:count]), "".join(words[count:])


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _set_variable(result: Conversion, number: int, settings: _Settings, name: str, value: str) -> None:
    if name == "CRON_TZ":
        # Kept even if it is wrong, so that the jobs below are refused rather than read in another zone.
        settings.zone = _unquoted(value.partition("#")[0].strip()) or None
        if settings.zone:
            load_zone(settings.zone)
    elif name == "RANDOM_DELAY":
        if not re.fullmatch(r"[0-9]{1,4}", value) or int(value) > 1440:
            raise InvalidInput(name, "RANDOM_DELAY must be 0 to 1440 minutes")
        settings.jitter_s = int(value) * 60
    elif name in _MAIL_VARIABLES:
        if value:
            result.note(number, f"{name} is not carried over: no mail is sent, and failures are events on Kafka")
    else:
        if name == "TZ":
            result.note(number, "TZ goes into the payload's env and moves no times; for that use CRON_TZ or --zone")
        settings.env[name] = value


def _add_job(result: Conversion, number: int, line: str, settings: _Settings, zone: str, system: bool) -> None:
    cron, remainder = _split_job(line)
    if cron.lower() == "@reboot":
        result.note(number, "@reboot is not carried over: it names no time")
        return
    if not remainder:
        raise InvalidInput("line", "expected five time fields (or a macro such as @daily) and a command, or NAME=value")
    if "~" in cron:
        written, cron = cron, with_values_drawn(cron, " ".join(remainder.split()))
        result.note(number, f"{written} becomes {cron}, and every import of this command draws the same")
    series = parse({"cron": cron}, settings.zone or zone)
    if _SIXTH_FIELD.fullmatch(remainder.split()[0]):
        raise InvalidInput("line", f"{remainder.split()[0]!r} looks like a sixth time field, and a crontab has five")
    user = None
    if system:
        user, *others = remainder.split(None, 1)
        if not others or not USER.fullmatch(user):
            raise InvalidInput("line", "a system crontab has a user and then a command after the time fields")
        remainder = others[0]
    flags, remainder = _split_flags(remainder)
    for flag in flags:
        result.note(number, _FLAG_NOTES[flag])
    command, stdin = _split_at_percent(remainder)
    if stdin is not None:
        result.note(number, "as in cron, the text after % is the command's input (`stdin`); write \\% for a plain %")
    payload = {"command": command, "user": user, "stdin": stdin, "env": dict(settings.env) or None}
    schedule: dict[str, Any] = {"recurrence": {"cron": cron}, "zone": series.zone.key}
    if "s" in flags:
        schedule["overlap_policy"] = "skip"
    if settings.jitter_s:
        schedule["jitter_s"] = settings.jitter_s
    schedule["labels"] = {ORIGIN_LABEL: "crontab"}
    schedule["payload"] = {key: value for key, value in payload.items() if value is not None}
    # Without the times and the line's position, so that moving or retiming a job edits its schedule.
    digest = hashlib.sha256(f"{user or ''} {' '.join(remainder.split())}".encode()).hexdigest()[:6]
    result.add(f"{name_from(_program(command))}-{digest}", schedule)
    result.zoneless += settings.zone is None


def _split_flags(text: str) -> tuple[list[str], str]:
    """Split cron's own flags, such as `-n` or `-ns`, from the command after them."""
    command = _FLAGS.sub("", text, count=1)
    flags = sorted(set(filter(str.isalpha, text.removesuffix(command))))
    if unknown := [flag for flag in flags if flag not in _FLAG_NOTES]:
        raise InvalidInput("line", f"-{unknown[0]} is not a flag of cron; those are -n, -q and -s")
    if not command:
        raise InvalidInput("line", "a command must follow the flags")
    return flags, command


def _split_at_percent(text: str) -> tuple[str, str | None]:
    """Split a command from its input at the first bare %. Each later one is a line break."""
    marked = _PERCENT.sub(lambda found: {"%": "\n", "\\%": "%"}.get(found[0], found[0]), text)
    command, ended, stdin = marked.partition("\n")
    return command.strip(), stdin if ended else None


def _program(command: str) -> str:
    """Return the program's name without its arguments, which may be secret: a schedule's name is not encrypted."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    in_preamble = False
    with suppress(ValueError):  # an unclosed quote
        for word in words:
            program = PurePosixPath(word.partition(" ")[0])
            if word in _SEPARATORS:
                in_preamble = False
            elif in_preamble or program.name in _PREAMBLES or word == ".":
                in_preamble = True
            elif not _NO_PROGRAM.search(word) and not LAUNCHERS.fullmatch(program.name):
                return program.stem
    return "job"
