"""The result of converting another scheduler's file: schedules, notes and faults."""

import re
from dataclasses import dataclass, field
from typing import Any

from scheduler.cli.files.text import MAX_BYTES, Source
from schemas.errors import InvalidInput
from schemas.json_text import dump_json
from schemas.vocabulary import MAX_PAYLOAD_BYTES

ORIGIN_LABEL = "imported-from"
NEVER_DUE = "is left out: it is never due. If it was imported before, delete its schedule or apply with --prune"
ONLY_THE_DELIVERY = "covers only the delivery until the job reports its outcome and `completion: reported` is set"
MAX_SCHEDULES = 10_000  # as many as one `apply` can create
MAX_STEM = 80  # leaves room in a name for a prefix and a suffix


@dataclass
class Conversion:
    source: Source
    schedules: list[dict[str, Any]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # a place, and what was not carried over
    faults: list[tuple[str, str]] = field(default_factory=list)
    zoneless: int = 0  # how many schedules the file names no zone for
    _bytes: int = 0
    _repeats: dict[str, int] = field(default_factory=dict)

    def note(self, line: int | None, text: str) -> None:
        self.notes.append((self.source.place(line), text))

    def refuse(self, line: int, cause: str) -> None:
        self.faults.append((self.source.place(line), cause))

    def add(self, name: str, schedule: dict[str, Any]) -> None:
        """Add a schedule. A name that is taken gets -2, -3 and so on."""
        size = len(dump_json(schedule["payload"]))
        self._bytes += size
        if len(self.schedules) == MAX_SCHEDULES or self._bytes > MAX_BYTES:
            limit = f"{MAX_SCHEDULES:,} jobs or {MAX_BYTES // 2**20} MiB of payloads"
            raise self.source.fault(None, f"has more than {limit}; split it")
        if size > MAX_PAYLOAD_BYTES:
            raise InvalidInput("payload", "the command and its variables are larger than a payload's 256 KiB")
        unique = name
        while unique in self._repeats:
            self._repeats[name] += 1
            unique = f"{name}-{self._repeats[name]}"
        self._repeats[unique] = 1
        self.schedules.append({"name": unique, **schedule})


def is_never_due(error: InvalidInput) -> bool:
    """Tell whether a rule was refused for naming a date that never comes, which is how people park a job."""
    return error.faults[0][1].startswith("never fires")


def name_from(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._:-]+", "-", text).strip("._:-")[:MAX_STEM] or "job"
