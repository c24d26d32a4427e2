"""What one client command works with: the API, the tenant and the form of its output."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.client import screen
from scheduler.cli.client.address import find_address, setting
from scheduler.cli.client.screen import Columns
from schemas.errors import Conflict, DuecourseError, InvalidInput, Misconfigured, PreconditionFailed
from schemas.vocabulary import NAME_PATTERN

if TYPE_CHECKING:
    from scheduler.cli.client.api import Api

PAGE_SIZE = 1000
TENANTS_LISTED = 10


def tenant_path(tenant: str, *parts: str) -> str:
    return checked_path("/v1/tenants", tenant, *parts)


def checked_path(start: str, *parts: str) -> str:
    """Join a path. Each part must be a name, so that `..` cannot lead to another route."""
    for part in parts:
        if not re.fullmatch(NAME_PATTERN, part):
            rule = "must be 1 to 128 letters, digits, dots, colons, _ or -, and start with a letter or digit"
            raise InvalidInput(f"the name {screen.abridged(part, 140)!r}", rule)
    return "/".join([start, *parts])


class Session:
    def __init__(self, flags: Mapping[str, Any], timeout_s: float = 90) -> None:
        self.flags = flags
        self.as_json = bool(flags.get("json"))
        self._timeout_s = timeout_s

    @cached_property
    def api(self) -> "Api":
        from scheduler.cli.client.api import Api

        return Api(find_address(self.flags), self._timeout_s)

    @cached_property
    def tenant(self) -> str:
        if named := setting(self.flags, "tenant"):
            return named
        names: list[str] = list(self.api.get("/v1/whoami")["tenants"])
        names = names or [each["id"] for each in self.api.get("/v1/tenants", limit=TENANTS_LISTED + 1)["items"]]
        if not names:
            raise Misconfigured("there is no tenant yet: make one with `duecourse tenant create NAME`")
        if len(names) > 1:
            some = ", ".join(names[:TENANTS_LISTED]) + (", and more" if len(names) > TENANTS_LISTED else "")
            raise Misconfigured(f"choose a tenant with --tenant or DUECOURSE_TENANT: {some}")
        return names[0]

    def path(self, *parts: str) -> str:
        return tenant_path(self.tenant, *parts)

    def read_pages(
        self,
        path: str,
        limit: int | None = None,
        cursor: str | None = None,
        *,
        page_size: int = PAGE_SIZE,
        **query: Any,
    ) -> dict[str, Any]:
        """Return a list's pages as one, with up to `limit` items."""
        items: list[Any] = []
        with screen.progress() as update:
            while True:
                size = min(page_size, limit - len(items)) if limit else page_size
                page = self.api.get(path, limit=size, cursor=cursor, **query)
                items += page["items"]
                cursor = page["next"]
                if cursor is None or len(items) == limit:
                    return {**page, "items": items}
                update(f"Read {len(items):,} so far")

    def show_list(self, path: str, columns: Columns, empty: str, **query: Any) -> None:
        page = self.read_pages(path, **query)
        if self.as_json:
            screen.print_json(page)
        elif not page["items"]:
            screen.note(empty)
        else:
            screen.print_table(page["items"], columns)
            if page["next"]:
                screen.note(screen.MORE)

    def show(self, answer: Any, for_people: str | Callable[[Any], None]) -> None:
        if self.as_json:
            screen.print_json(answer)
        elif isinstance(for_people, str):
            screen.say(for_people)
        else:
            for_people(answer)

    def confirm(self, question: str, otherwise: str, yes: bool) -> None:
        """Ask for confirmation, but only on a terminal. Fail with `otherwise` if the user declines."""
        if not yes and sys.stdin.isatty() and not click.confirm(question, err=True):
            raise DuecourseError(otherwise)

    def delete(self, what: str, path: str, yes: bool) -> None:
        self.confirm(f"Delete {what}?", "nothing was deleted", yes)
        self.api.send("DELETE", path)
        self.show({"deleted": path.rpartition("/")[2]}, f"Deleted {what}.")

    def create(self, what: str, path: str, body: Any, **query: Any) -> Any:
        """PUT a resource, refusing to replace one. `what` is a kind and a name, such as `schedule nightly`."""
        try:
            return self.api.send("PUT", path, body, query=query, headers={"If-None-Match": "*"}).body
        except PreconditionFailed:
            kind, name = what.split()
            raise Conflict(f"the {what} exists already; change it with `duecourse {kind} update {name}`") from None
