"""Output for people. All text passes through `safe`, so that none of it can control the terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import orjson

from schemas.json_text import dump_json

Item = Mapping[str, Any]
Columns = Mapping[str, str | Callable[[Item], Any]]

# Beyond what JSON escapes anyway: DEL, the C1 controls, line separators, and the marks that reorder text.
_BEYOND_C0 = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(rf"[\x00-\x1f{_BEYOND_C0}]")
_UNSAFE_IN_JSON = re.compile(f"[{_BEYOND_C0}]")
_COLOURS = {
    **dict.fromkeys(("live", "succeeded", "verified", "active", "done", "ok"), "green"),
    **dict.fromkeys(("paused", "pending", "skipped", "cancelled", "held", "warning"), "yellow"),
    **dict.fromkeys(("failed", "unknown", "suspended", "revoked"), "red"),
    "running": "cyan",
}
MORE = "There are more: raise --limit, or pass --limit 0 for all."
_STATE_COLUMNS = ("STATE", "STATUS")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shown(value: Any) -> str:
    if value is None or value == [] or value == {}:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, dict):
        return ", ".join(f"{safe(key)}={shown(item)}" for key, item in value.items())
    return json_line(value) if isinstance(value, orjson.Fragment) else safe(str(value))


def json_line(value: Any, *, indent: bool = False) -> str:
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", dump_json(value, indent=indent).decode())


def abridged(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say(text: str = "", colour: str | None = None) -> None:
    click.echo(click.style(safe(text), fg=colour) if colour else safe(text))


def note(text: str) -> None:
    """Write to standard error, which keeps standard output for the result."""
    click.echo(safe(text), err=True)


def print_json(value: Any, *, indent: bool = True) -> None:
    click.echo(json_line(value, indent=indent).encode())


def print_table(items: Sequence[Item], columns: Columns) -> None:
    """Print one line for each item, with nothing cut off, so that ids can be copied and lines searched."""
    headings = list(columns)
    rows = [[shown(item[pick] if isinstance(pick, str) else pick(item)) for pick in columns.values()] for item in items]
    widths = [max(map(_width, cells)) for cells in zip(headings, *rows, strict=True)]
    click.echo(click.style("  ".join(map(str.ljust, headings, widths)).rstrip(), bold=True))
    for row in rows:
        cells = []
        for heading, text, width in zip(headings, row, widths, strict=True):
            colour = _COLOURS.get(text.partition(" ")[0]) if heading in _STATE_COLUMNS else None
            cells.append((click.style(text, fg=colour) if colour else text) + " " * (width - _width(text)))
        click.echo("  ".join(cells).rstrip())


def print_facts(facts: Iterable[tuple[str, Any]]) -> None:
    """Print labels and values in two columns, leaving out empty values."""
    known = [(label, shown(value)) for label, value in facts if value not in (None, [], {}, "")]
    width = max(len(label) for label, _ in known)
    for label, text in known:
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {text}")


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites one line on standard error, if that is a terminal."""

    def update(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{safe(text)}", nl=False, err=True)

    try:
        yield update
    finally:
        update("")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
