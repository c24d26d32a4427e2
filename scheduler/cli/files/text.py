"""Reading a file as text, however it was saved, and naming a place in it."""

import codecs
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schemas.errors import InvalidInput

MAX_BYTES = 16 * 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile("[\0-\x08\x0b\x0e-\x1f]")


class BadFile(InvalidInput):
    """Each of its `faults` is a place, such as `schedules.yaml, line 7`, and a cause."""


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    def place(self, line: int | None) -> str:
        return f"{self.name}, line {line}" if line else self.name

    def fault(self, line: int | None, cause: str) -> BadFile:
        return BadFile(self.place(line), cause)

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1


def refuse_all(faults: Sequence[tuple[str, str]]) -> None:
    if faults:
        raise BadFile(*faults[0], faults[1:])


def read_source(path: str) -> Source:
    """`-` is standard input."""
    try:
        if path == "-":
            return decode("standard input", sys.stdin.buffer.read(MAX_BYTES + 1))
        with Path(path).open("rb") as file:
            return decode(path, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise BadFile(path, f"cannot be read: {error.strerror}") from None


def decode(name: str, raw: bytes) -> Source:
    if len(raw) > MAX_BYTES:
        raise BadFile(name, f"is larger than the limit of {MAX_BYTES // 2**20} MiB; split it")
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = _tidied(raw[: error.start].decode(encoding, "replace"))
        cause = f"the byte 0x{raw[error.start]:02X} is not {encoding.upper()}; save the file as UTF-8"
        raise Source(name, before).fault(before.count("\n") + 1, cause) from None
    source = Source(name, _tidied(text))
    if found := _CONTROL.search(source.text):
        cause = f"holds the control character U+{ord(found[0]):04X}; is this a text file?"
        raise source.fault(source.line_at(found.start()), cause)
    return source


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return encoding
    if raw[:4].count(0) == 2:
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    return "utf-8"


def _tidied(text: str) -> str:
    """Files that were joined have a BOM at the start of a later line, and DOS ends a file with Ctrl-Z."""
    text = re.sub(r"\r\r?\n|\r", "\n", text)
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
