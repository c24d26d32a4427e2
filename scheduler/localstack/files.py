"""Files that contain secrets, and locks that end with their process."""

import fcntl
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any


def write_private(path: Path, text: str) -> None:
    """Replace `path` in one step with a file that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)


def kept_text(path: Path, make: Callable[[], str]) -> str:
    """Return the text in `path`, making and storing it on first use."""
    if not path.exists():
        write_private(path, make())
    return path.read_text(encoding="utf-8").strip()


def try_lock(file: IO[Any]) -> bool:
    """Lock an open file until its last copy is closed. Return False if it is locked already."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
