"""Reading a file as text, and naming a place in it."""

import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import webencodings

from schemas.errors import InvalidInput

MAX_BYTES = 16 * 2**20
_CONTROL = re.compile("[\0-\x08\x0b\x0e-\x1f]")
_NUL_ADVICE = "remove it, or if the file is UTF-32, or UTF-16 without a byte-order mark, save it as UTF-8"


class BadFile(InvalidInput):
    """A file cannot be used. Each of the `faults` is a place, such as `schedules.yaml, line 7`, and a cause."""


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
    """Read the text of a file, or of standard input if the path is `-`."""
    return decode(*read_bytes(path))


def read_bytes(path: str) -> tuple[str, bytes]:
    """Return the name and bytes of a file, or of standard input for `-`. It stops one byte beyond `MAX_BYTES`."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            return "standard input" if path == "-" else path, file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadFile(path, f"cannot be read: {error.strerror}") from None


def decode(name: str, raw: bytes, errors: Literal["strict", "replace"] = "strict") -> Source:
    """Return the text of a file in UTF-8, or in UTF-16 with a byte-order mark. `errors` is as for `bytes.decode`."""
    if len(raw) > MAX_BYTES:
        raise BadFile(name, f"is larger than the limit of {MAX_BYTES // 2**20} MiB; split it")
    try:
        source = Source(name, _tidied(webencodings.decode(raw, "utf-8", errors=errors)[0]))
    except UnicodeDecodeError as error:
        before = Source(name, _tidied(error.object[: error.start].decode(error.encoding)))
        cause = f"the byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}; save the file as UTF-8"
        raise before.fault(before.line_at(len(before.text)), cause) from None
    if found := _CONTROL.search(source.text):
        cause = f"contains the control character U+{ord(found[0]):04X}; "
        raise source.fault(source.line_at(found.start()), cause + (_NUL_ADVICE if found[0] == "\0" else "remove it"))
    return source


def _tidied(text: str) -> str:
    """Unify line endings. Drop the byte-order marks of files that were joined, and the Ctrl-Z that ends a DOS file."""
    text = re.sub(r"\r\r?\n|\r", "\n", text)
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
