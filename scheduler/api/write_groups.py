"""Lets a tenant's waiting requests share one transaction.

A tenant's writes take turns, and most of a turn is round trips and the commit, which cost the same for many writes as
for one. So the first request opens a group and waits for its turn, and those that arrive meanwhile join it. No request
waits for others to come, and none is answered before the commit.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

import psycopg

from scheduler.api.limiters import TenantLimiter
from scheduler.api.request_slots import Preempted
from scheduler.operations.transactions import TenantTransaction
from schemas.errors import Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_MEMBERS = 32
# No member caused these, and after some of them the commit is in doubt. Each member meets them as if it were alone.
_SHARED_FAILURES = (psycopg.OperationalError, psycopg.InterfaceError, Preempted)


class _Group(Generic[Item, Result]):
    def __init__(self, name: str, first: Item) -> None:
        self.items = {name: first}
        self.ended = asyncio.Event()
        self.results: Mapping[str, Result] = {}
        self.failure: Exception | None = None


class WriteGroups(Generic[Item, Result]):
    """The open group of each tenant. Its members write different names, so their order does not matter."""

    def __init__(self, writes: TenantLimiter) -> None:
        self._writes = writes
        self._open: dict[str, _Group[Item, Result]] = {}

    async def write(
        self,
        tenant_id: str,
        name: str,
        item: Item,
        transaction: Callable[[], AbstractAsyncContextManager[TenantTransaction]],
        write_all: Callable[[TenantTransaction, Mapping[str, Item]], Awaitable[Mapping[str, Result]]],
    ) -> Result | None:
        """Write the item in a group, and return its result.

        Return None if the group was refused. Any member may be the cause, so each must then write alone.
        """
        group = self._open.get(tenant_id)
        if group and name not in group.items and len(group.items) < MAX_MEMBERS:
            with self._writes.place_in_queue(tenant_id):
                group.items[name] = item
                await group.ended.wait()
            if group.failure:
                raise group.failure
            return group.results.get(name)

        group = self._open[tenant_id] = _Group(name, item)
        try:
            async with transaction() as tx:
                self._close(tenant_id, group)
                results = await write_all(tx, group.items)
            group.results = results
        except psycopg.errors.LockNotAvailable:
            pass  # It may be the lock of only one member's name.
        except _SHARED_FAILURES as error:
            group.failure = error
            raise
        except asyncio.CancelledError:
            group.failure = Unavailable("the request did not finish in time; try again", cause="timed_out")
            raise
        except Exception:
            if len(group.items) == 1:
                raise
        finally:
            self._close(tenant_id, group)
            group.ended.set()
        return group.results.get(name)

    def _close(self, tenant_id: str, group: _Group[Item, Result]) -> None:
        if self._open.get(tenant_id) is group:
            del self._open[tenant_id]
