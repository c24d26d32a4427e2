"""Output that never blocks its writer."""

import os
import queue
import sys
import threading
from contextlib import suppress
from typing import Self

_WAITING_LINES = 200
_LAST_WORDS_S = 1


class Terminal:
    """A thread writes the lines. When nobody reads them, as behind a full or closed pipe, they are dropped."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(_WAITING_LINES)
        self._writer = threading.Thread(target=self._write_lines, name="terminal", daemon=True)

    def say(self, line: str) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(line)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_error: object) -> None:
        with suppress(queue.Full):
            self._lines.put(None, timeout=_LAST_WORDS_S)
        self._writer.join(_LAST_WORDS_S)

    def _write_lines(self) -> None:
        # Not through sys.stdout: a thread stuck there holds a lock that the interpreter needs in order to exit.
        while (line := self._lines.get()) is not None:
            unwritten = f"{line}\n".encode(errors="replace")
            with suppress(OSError):
                while unwritten and sys.stdout is not None:
                    unwritten = unwritten[os.write(sys.stdout.fileno(), unwritten) :]
