"""Telling whether a crontab has a user before each command, as /etc/crontab and the files of /etc/cron.d do."""

import re
from collections.abc import Sequence
from pathlib import Path

from scheduler.cli.files.conversion import Conversion

USER = re.compile(r"[a-z_][a-z0-9_.-]*\$?", re.IGNORECASE)
LAUNCHERS = re.compile(r"(ba|z|da)?sh|python[0-9.]*|php[0-9.]*|perl|ruby|node|env|nice|ionice|nohup|sudo|timeout|exec")

_USERS = re.compile(r"_.*|root|www-data|nobody|daemon|postgres|apache|ubuntu|ec2-user")
_PROGRAMS = re.compile(
    rf"{LAUNCHERS.pattern}|cd|test|source|export|sleep|command|umask|echo|printf|if|for|time|flock|chronic|run-parts"
    r"|cat|cp|mv|rm|find|tar|gzip|touch|mkdir|chmod|chown|date|logger|logrotate|make|curl|wget|rsync|ssh|scp|rclone"
    r"|java|psql|pg_dump|mysqldump|Rscript|.*\.(sh|py|pl|rb|php|js)"
)
# These take a subcommand. Before a path, the word is more likely an account of the same name.
_TOOLS = re.compile(r"(docker|podman|kubectl|systemctl|service|certbot|git|npm|npx|bundle|aws|gcloud)\s+(?!\1)[a-z]")
# What cannot start a command, and what only a command starts with. Cron's own flags may follow a user.
_ONLY_ARGUMENTS = re.compile(r"$|(?!-[nqs]+\s+[^-\s])-|[0-9]?[<>]|[|&;]|\w+://")
_ONLY_A_COMMAND = re.compile(r"(cd|\[|test\s+-[a-z])\s")
_HEADING = re.compile(r"^#.{0,60}\b(?:dow|wday|weekday|\*)\s+(user|user-name|who)?\s*command\b", re.MULTILINE | re.I)


def has_users(result: Conversion, jobs: Sequence[tuple[int, str]]) -> bool:
    """Decide by the file's path, its jobs or a heading in a comment. Refuse a file that could be read either way.

    A job is a line's number and what follows its time fields.
    """
    source = result.source
    path = Path(source.name).absolute()
    if path.parent.name == "cron.d" or path.parts[-2:] == ("etc", "crontab"):
        return True
    signs = {_starts_with_a_user(text) for _, text in jobs} - {None}
    if any(text.split()[0] == "root" for _, text in jobs):
        signs = {True}
    elif not signs and (heading := _HEADING.search(source.text)):
        signs = {heading[1] is not None}
    if signs == {True}:
        result.note(None, "read as a system crontab, with a user before each command; if it is not, pass --no-system")
        return True
    if signs == {False} or not jobs:
        return False
    number, text = next(job for job in jobs if _starts_with_a_user(job[1]) is not False)
    advice = "pass --system if each job names its user, as in /etc/cron.d, and otherwise --no-system"
    raise source.fault(number, f"cannot tell whether {text.split()[0][:60]!r} is a user or a command; {advice}")


def _starts_with_a_user(text: str) -> bool | None:
    """Return None if the first word could be either a user or a program."""
    word, *others = text.split(None, 1)
    rest = "".join(others)
    if not USER.fullmatch(word) or _ONLY_ARGUMENTS.match(rest):
        return False
    if _USERS.fullmatch(word):
        return True
    if _PROGRAMS.fullmatch(word) and not rest.startswith(f"{word} "):
        return False
    if _ONLY_A_COMMAND.match(rest):
        return True
    return False if _TOOLS.match(text) else None
