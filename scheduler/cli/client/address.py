"""Finding the API's URL and token: in flags, then the environment, then a login or a local stack. No default."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from scheduler.cli.client import saved_sessions
from schemas.errors import Misconfigured

STACK_FILE = Path(".duecourse/env")
_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    stack_file: Path | None = None


def setting(flags: Mapping[str, str], name: str) -> str | None:
    return flags.get(name) or os.environ.get(f"DUECOURSE_{name.upper()}", "").strip() or None


def find_stack_file() -> Path | None:
    """Find the nearest local stack. Another user's file is skipped, as it could name a URL that collects our token."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        try:
            if (folder / STACK_FILE).stat().st_uid == os.getuid():
                return folder / STACK_FILE
        except OSError:
            continue
    return None


def read_stack_file(path: Path | None) -> dict[str, str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path else []
    pairs = (line.strip().removeprefix("export ").partition("=") for line in lines)
    return {name: value.strip("\"'") for name, _, value in pairs if name.startswith("DUECOURSE_")}


def find_url(flags: Mapping[str, str]) -> tuple[str, Path | None]:
    """Return the API's URL, and the local stack's file if that named it."""
    url = setting(flags, "url")
    stack_file = None if url else find_stack_file()
    url = url or read_stack_file(stack_file).get("DUECOURSE_URL")
    if not url:
        raise Misconfigured(
            "no API is named: set DUECOURSE_URL and DUECOURSE_TOKEN (or pass --url and --token), "
            "or work in a folder where `duecourse dev` runs"
        )
    return _checked_url(url), stack_file


def find_address(flags: Mapping[str, str]) -> Address:
    url, stack_file = find_url(flags)
    token = setting(flags, "token") or saved_sessions.load(url) or read_stack_file(stack_file).get("DUECOURSE_TOKEN")
    if not token:
        raise Misconfigured(
            f"there is no token for {url}: set DUECOURSE_TOKEN or pass --token, or run `duecourse login`"
        )
    if not _VISIBLE_ASCII.fullmatch(token):
        raise Misconfigured("the token contains a space or a character outside ASCII: check DUECOURSE_TOKEN or --token")
    return Address(url, token, stack_file)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not _VISIBLE_ASCII.fullmatch(url) or set(url) & set("@?#"):
        raise Misconfigured("the URL must look like https://HOST[:PORT][/PATH]: check DUECOURSE_URL or --url")
    return url.rstrip("/")
