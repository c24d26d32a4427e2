"""Checkpoints at which a caller can pause or stop a long evaluation.

Every loop whose length a user's input decides calls `checkpoint()`, at least once in a few milliseconds of work. A
checkpoint is outside every lock and leaves every series consistent, so the meter may raise or run other work there.
"""

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import Protocol, TypeVar

T = TypeVar("T")

_STRIDE = 256


class Meter(Protocol):
    """Measures the running work, and pauses or stops it when `check` is called."""

    tenant_id: str
    """Whose work is running. What it adds to a cache counts toward this tenant's share."""

    def check(self) -> None: ...


METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


def checkpoint() -> None:
    if meter := METER.get():
        meter.check()


def with_checkpoints(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, with checkpoints spaced for a loop whose steps take microseconds."""
    remaining = iter(items)
    yield from islice(remaining, _STRIDE)
    for item in remaining:
        checkpoint()
        yield item
        yield from islice(remaining, _STRIDE - 1)


def current_tenant() -> str:
    """Return the tenant whose work is being metered, or an empty string."""
    meter = METER.get()
    return meter.tenant_id if meter else ""
