"""What the sections of an apply share: an item's result, and its faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from scheduler.operations.calendar_previews import Changes
from scheduler.operations.validation import MAX_FAULTS, validated
from schemas.api.apply import NamedCalendar, NamedTarget
from schemas.errors import InvalidInput
from schemas.secret_fields import Section

Named = TypeVar("Named", NamedTarget, NamedCalendar)


@dataclass
class AppliedItem:
    """What an apply does to one target or calendar."""

    name: str
    outcome: Literal["created", "updated", "unchanged", "deleted"]
    replaces: str | None = None  # identifies the stored state, for the plan
    changed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    secret: str | None = field(default=None, repr=False)
    changes: Changes = field(default_factory=Changes)


def describe_fault(section: Section, index: int, item: Any, field: str, cause: str) -> tuple[str, str]:
    """Return the fault's path in the request, and its cause with the item's name."""
    name = item.get("name") if isinstance(item, dict) else None
    path = f"{section}[{index}]" if field == "body" else f"{section}[{index}].{field}"
    return path, f"{cause} ({section.removesuffix('s')} {name[:128]})" if isinstance(name, str) else cause


class ItemFaults:
    """Collects the faults of many items, so that one refusal lists them all."""

    def __init__(self) -> None:
        self._faults: list[tuple[str, str]] = []

    def add(self, section: Section, index: int, item: Any, error: InvalidInput) -> None:
        self._faults += [describe_fault(section, index, item, *fault) for fault in error.faults]
        if len(self._faults) >= MAX_FAULTS:
            self.raise_any()

    def raise_any(self) -> None:
        if self._faults:
            raise InvalidInput(*self._faults[0], self._faults[1:])

    def valid_items(self, section: Section, model: type[Named], items: Sequence[Any]) -> Iterator[tuple[int, Named]]:
        """Yield the items that fit the model and have a name of their own, and collect the faults of the others."""
        seen = set()
        for index, item in enumerate(items):
            try:
                named = validated(model, item)
                if named.name in seen:
                    raise InvalidInput("name", f"{named.name} is listed twice")
            except InvalidInput as error:
                self.add(section, index, item, error)
            else:
                seen.add(named.name)
                yield index, named
