"""The tokens that `duecourse login` keeps: one file for each API, which only its owner can read."""

import hashlib
import os
from pathlib import Path

import click


def _file(url: str) -> Path:
    return Path(click.get_app_dir("duecourse")) / "sessions" / hashlib.sha256(url.encode()).hexdigest()


def load(url: str) -> str | None:
    try:
        return _file(url).read_text(encoding="ascii", errors="replace").strip()
    except OSError:
        return None


def save(url: str, token: str) -> None:
    _file(url).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(_file(url), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(token)


def forget(url: str) -> None:
    _file(url).unlink(missing_ok=True)
