"""User and system crontabs, read as Vixie cron and cronie read them."""

import hashlib
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from scheduler.cli.files.conversion import ORIGIN_LABEL, Conversion, name_from
from scheduler.cli.files.text import BadFile, Source
from scheduler.recurrence import load_zone, parse
from schemas.errors import InvalidInput

MAX_LINE = 10_000
_VARIABLE = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_.-]*)\s*=\s*(.*)")
_USER = re.compile(r"[a-z_][a-z0-9_.-]*\$?")
_SIXTH_FIELD = re.compile(r"[0-9*?][0-9*?,/#L-]*|((mon|tue|wed|thu|fri|sat|sun)[,-]?)+", re.IGNORECASE)
_PERCENT = re.compile(r"\\.|%")
_SYSTEM_USERS = {"root", "www-data", "nobody", "daemon", "postgres", "apache", "ubuntu", "ec2-user"}
_MAIL_VARIABLES = {"MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"}
_PREAMBLES = {"cd", "test", "[", "source", "export", "sleep", "command", "umask"}
_SEPARATORS = {"&&", "||", ";"}
_NO_PROGRAM = re.compile(r"=|^[-({]|^[0-9]+[smh]?$")
_LAUNCHERS = re.compile(r"(ba|z|da)?sh|python[0-9.]*|php[0-9.]*|perl|ruby|node|env|nice|ionice|nohup|sudo|timeout|exec")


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
        system = _has_users(result, [line for _, line in lines if not _VARIABLE.match(line)])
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
            result.refuse(number, error.faults[0][1])
    return result


def _split_job(line: str) -> tuple[str, str]:
    """Split a line after its time fields. To cronie, a leading `-` means that the job is not logged."""
    line = line.removeprefix("-")
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count)
    return " ".join(words[:count]), "".join(words[count:])


def _has_users(result: Conversion, jobs: list[str]) -> bool:
    path = PurePosixPath(result.source.name)
    if path.parent.name == "cron.d" or path.parts[-2:] == ("etc", "crontab"):
        return True
    remainders = [_split_job(job)[1].split(None, 1) for job in jobs]
    users = [remainder[0] for remainder in remainders if len(remainder) == 2 and _USER.fullmatch(remainder[0])]
    if "root" in users or (len(users) == len(jobs) and _SYSTEM_USERS.intersection(users)):
        result.note(None, "read as a system crontab, with a user before each command; if it is not, pass --no-system")
        return True
    if users and len(users) == len(jobs) and not any(map(_LAUNCHERS.fullmatch, users)):
        result.note(None, f"{users[0]!r} is read as the start of a command; if it is a user, pass --system")
    return False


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
    series = parse({"cron": cron}, settings.zone or zone)
    if _SIXTH_FIELD.fullmatch(remainder.split()[0]):
        raise InvalidInput("line", f"{remainder.split()[0]!r} looks like a sixth time field, and a crontab has five")
    user = None
    if system:
        user, *others = remainder.split(None, 1)
        if not others or not _USER.fullmatch(user.lower()):
            raise InvalidInput("line", "a system crontab has a user and then a command after the time fields")
        remainder = others[0]
    command, stdin = _split_at_percent(remainder)
    if stdin is not None:
        result.note(number, "as in cron, the text after % is the command's input (`stdin`); write \\% for a plain %")
    payload = {"command": command, "user": user, "stdin": stdin, "env": dict(settings.env) or None}
    schedule: dict[str, Any] = {"recurrence": {"cron": cron}, "zone": series.zone.key}
    if settings.jitter_s:
        schedule["jitter_s"] = settings.jitter_s
    schedule["labels"] = {ORIGIN_LABEL: "crontab"}
    schedule["payload"] = {key: value for key, value in payload.items() if value is not None}
    # Without the times and the line's position, so that moving or retiming a job edits its schedule.
    digest = hashlib.sha256(f"{user or ''} {' '.join(remainder.split())}".encode()).hexdigest()[:6]
    result.add(f"{name_from(_program(command))}-{digest}", schedule)
    result.zoneless += settings.zone is None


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
            elif not _NO_PROGRAM.search(word) and not _LAUNCHERS.fullmatch(program.name):
                return program.stem
    return "job"
