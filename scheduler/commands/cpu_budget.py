"""How much of a shared batch's time one tenant's commands may take."""

import asyncio
import time
from contextvars import Token
from typing import Self

from scheduler.recurrence.effort import METER, Meter

FREE_S = 0.002  # for each step of a command, which is many times what an ordinary one takes
CREDIT_S = 0.02  # beyond that, for all of a tenant's commands in one batch
_YIELD_EVERY_S = 0.01


class TooCostly(BaseException):
    """The tenant has used up its credit. It is no `Exception`, so that nothing takes it for a faulty command."""


class CpuBudget:
    """Stops an evaluation at its next checkpoint once its tenant has no credit left.

    Reading the processor's clock is a system call, so a step is only measured once it has taken `FREE_S` of wall time.
    """

    def __init__(self) -> None:
        self.tenant_id = ""
        self._owed_s: dict[str, float] = {}
        self._free_until = 0.0
        self._measured_from: float | None = None
        self._token: Token[Meter | None] | None = None
        self._yielded_at = time.monotonic()

    def charging(self, tenant_id: str) -> Self:
        """Return a context manager for one step of the tenant's work."""
        self.tenant_id = tenant_id
        return self

    def __enter__(self) -> None:
        if self._owed_s.get(self.tenant_id, 0) >= CREDIT_S:
            raise TooCostly
        # With a meter in place, the caller is pacing its one tenant, and nothing is stopped.
        self._token = None if METER.get() else METER.set(self)
        self._free_until, self._measured_from = time.perf_counter() + FREE_S, None

    def __exit__(self, *_: object) -> None:
        if self._token:
            METER.reset(self._token)
            if (over_s := time.perf_counter() - self._free_until) > 0:
                # Without a checkpoint there is only the wall time, which may have been another process's.
                spent_s = (
                    min(over_s, FREE_S) if self._measured_from is None else time.thread_time() - self._measured_from
                )
                self._owed_s[self.tenant_id] = self._owed_s.get(self.tenant_id, 0) + spent_s

    def check(self) -> None:
        if time.perf_counter() > self._free_until:
            if self._measured_from is None:
                self._measured_from = time.thread_time()
            if self._owed_s.get(self.tenant_id, 0) + time.thread_time() - self._measured_from > CREDIT_S:
                raise TooCostly

    async def yield_now_and_then(self) -> None:
        """Let the process's other roles run."""
        if time.monotonic() - self._yielded_at > _YIELD_EVERY_S:
            await asyncio.sleep(0)
            self._yielded_at = time.monotonic()
