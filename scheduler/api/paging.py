"""Pages and their cursors. A cursor is the sort key of the last item, so a page never repeats or skips one."""

import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import orjson
from pydantic import BaseModel

from scheduler.api.context import Response
from schemas.api.queries import PageQuery
from schemas.api.views import Page
from schemas.errors import InvalidInput
from schemas.vocabulary import NAME_PATTERN

Row = TypeVar("Row")

MAX_PAGE_BYTES = 2 * 2**20
_ROWS_PER_READ = 25
FOREIGN_CURSOR = "is not the `next` of a page of this list"

NAME = NAME_PATTERN.strip("^$")
NUMBER = r"[0-9]{1,9}"
SERIAL = r"[0-9]{1,18}"
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def position(query: PageQuery, pattern: str) -> str | None:
    """Return the sort key in the query's cursor, which must match `pattern`."""
    if not query.cursor:
        return None
    try:
        key = base64.b64decode(query.cursor + "=" * (-len(query.cursor) % 4), b"-_", validate=True).decode()
    except ValueError:
        key = ""
    if not re.fullmatch(pattern, key):
        raise InvalidInput("cursor", FOREIGN_CURSOR)
    return key


def cursor_of(key: object) -> str:
    return base64.urlsafe_b64encode(str(key).encode()).decode().rstrip("=")


def numeric_position(query: PageQuery, pattern: str = SERIAL) -> int | None:
    key = position(query, pattern)
    return None if key is None else int(key)


@dataclass(frozen=True)
class PageOfRows(Generic[Row]):
    rows: Sequence[Row]
    next: str | None

    def response(self, items: Sequence[BaseModel | orjson.Fragment]) -> Response:
        listed: list[Any] = list(items)  # A fragment is an item that was stored as JSON.
        return Response(Page.model_construct(items=listed, next=self.next))


def page_of(
    rows: Sequence[Row], limit: int, key: Callable[[Row], object], size: Callable[[Row], int] = lambda _: 0
) -> PageOfRows[Row]:
    """Cut rows to one page. Read them with a limit of one more, which shows whether another page follows."""
    count = total = 0
    while count < min(limit, len(rows)) and total < MAX_PAGE_BYTES:
        total += size(rows[count])
        count += 1
    if count == len(rows):
        return PageOfRows(rows, None)
    return PageOfRows(rows[:count], cursor_of(key(rows[count - 1])))


async def page_in_steps(
    read: Callable[[Row | None, int], Awaitable[Sequence[Row]]],
    limit: int,
    key: Callable[[Row], object],
    size: Callable[[Row], int],
) -> PageOfRows[Row]:
    """Read a page of rows that may be large, a few at a time. `read` takes the last row so far, and a count."""
    rows: list[Row] = []
    while True:
        found = await read(rows[-1] if rows else None, _ROWS_PER_READ)
        rows += found
        page = page_of(rows, limit, key, size)
        if page.next or len(found) < _ROWS_PER_READ:
            return page
