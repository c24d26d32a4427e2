"""How much of a shared batch's time one tenant's commands may take."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from scheduler.recurrence.effort import METER

FREE_S = 0.002  # for each step of a command, which is many times what an ordinary one takes
CREDIT_S = 0.02  # beyond that, for all of a tenant's commands in one batch
_YIELD_EVERY_S = 0.01


class TooCostly(BaseException):
    """The tenant has used up its credit. It is no `Exception`, so that nothing takes it for a faulty command."""


class CpuBudget:
    """Stops an evaluation at its next checkpoint once its tenant has no credit left."""

    def __init__(self) -> None:
        self.tenant_id = ""
        self._owed_s: dict[str, float] = defaultdict(float)
        self._deadline = 0.0
        self._yielded_at = time.monotonic()

    @contextmanager
    def charging(self, tenant_id: str) -> Iterator[None]:
        if METER.get():  # The caller paces its one tenant, and so stops nothing.
            yield
            return
        if self._owed_s[tenant_id] >= CREDIT_S:
            raise TooCostly
        began = time.thread_time()
        self.tenant_id, self._deadline = tenant_id, began + FREE_S + CREDIT_S - self._owed_s[tenant_id]
        token = METER.set(self)
        try:
            yield
        finally:
            METER.reset(token)
            self._owed_s[tenant_id] += max(0.0, time.thread_time() - began - FREE_S)

    def check(self) -> None:
        if time.thread_time() > self._deadline:
            raise TooCostly

    async def yield_now_and_then(self) -> None:
        """Let the process's other roles run."""
        if time.monotonic() - self._yielded_at > _YIELD_EVERY_S:
            await asyncio.sleep(0)
            self._yielded_at = time.monotonic()
