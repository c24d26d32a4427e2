"""Asks each dialect's own implementation for an expression's next fires."""

import os
import re
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

HERE = Path(__file__).parent
FIRES = 12
ENDLESS = -1  # in place of a fire whose search never ends

Answer = list[int] | None
"""Up to `FIRES` instants in seconds since 1970, or None for a refusal."""


class Question(NamedTuple):
    text: str
    after: int


def spring(questions: Sequence[Question]) -> list[Answer]:
    return _java("spring", questions)


def quartz(questions: Sequence[Question]) -> list[Answer]:
    return _java("quartz", questions)


def aws(questions: Sequence[Question]) -> list[Answer]:
    """Amazon's own code is not published, so ask Quartz, whose syntax it is, with a seconds field in front."""
    return quartz([Question(f"0 {text}", after) for text, after in questions])


def robfig(questions: Sequence[Question]) -> list[Answer]:
    return _ask(["go", "run", "."], HERE / "go", questions)


def systemd(questions: Sequence[Question]) -> list[Answer]:
    return [_systemd_analyze(*question) for question in questions]


def _systemd_analyze(text: str, after: int) -> Answer:
    command = ["systemd-analyze", "calendar", f"--iterations={FIRES}", f"--base-time=@{after}", "--", text]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TZ": "UTC"})
    if "Failed to parse" in done.stderr:
        return None
    moments = re.findall(r"(?:Next elapse|Iter\w*\.? #\d+): \w+ (\S+ \S+) UTC", done.stdout)
    return [int(datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()) for moment in moments]


def _java(library: str, questions: Sequence[Question]) -> list[Answer]:
    return _ask(["java", "-cp", _class_path(), "Fires.java", library], HERE / "java", questions)


@cache
def _class_path() -> str:
    with NamedTemporaryFile() as output:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
        subprocess.run(["mvn", "-q", "-B", goal, f"-Dmdep.outputFile={output.name}"], cwd=HERE / "java", check=True)
        return Path(output.name).read_text()


def _ask(command: Sequence[str], directory: Path, questions: Sequence[Question]) -> list[Answer]:
    """Send one line for each question. The program answers each with a line of instants, or with `refused`."""
    lines = "".join(f"{after}\t{FIRES}\t{text}\n" for text, after in questions)
    answers = subprocess.check_output(command, cwd=directory, input=lines, text=True, timeout=120)
    return [None if line == "refused" else list(map(int, line.split())) for line in answers.splitlines()]
