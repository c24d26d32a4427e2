"""Measuring a request's processor time, and pausing it so that other work gets the event loop.

A request's coroutine is driven inside a greenlet. So besides its own `await`s, it can be suspended at any
`checkpoint()`, however deep in synchronous code. Once it has run for `TIME_SLICE_S` it waits there in the `CpuQueue`.
A thread would not do: the loop would wait for the interpreter's lock after every system call.
"""

import asyncio
import contextvars
import heapq
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from scheduler.api.cpu_debts import CpuDebts
from scheduler.api.metrics import CPU_SECONDS
from scheduler.pacing import pass_to_task
from scheduler.recurrence.effort import METER

T = TypeVar("T")

TIME_SLICE_S = 0.004
FREE_S = 0.02  # A request that takes less is not charged.
PACED_BODY_BYTES = 2**16  # Many such bodies at once would otherwise each use `FREE_S` before any is slowed.
MAX_CHARGE_PER_STEP_S = 0.1  # One long step may be a garbage collection that another tenant caused.
# The pause after costly work, as a multiple of its length: while other tenants are calling, and otherwise for the
# process's other roles, if it has any.
IDLE_RATIO_CONTENDED, IDLE_RATIO_FOR_OTHER_ROLES = 3.0, 0.15
CONTENDED_FOR_S = 1
KEEP_ALIVE_EVERY_S = 1


class CpuQueue:
    """Resumes paused requests one at a time, the lowest rank first, and leaves the loop free after costly work."""

    def __init__(self) -> None:
        self.has_other_roles = True
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._resuming = False
        self._idle_until = 0.0
        self._last_caller, self._last_call_at = "", -math.inf
        self._contended_until = 0.0

    def note_caller(self, tenant_id: str) -> None:
        if tenant_id != self._last_caller:
            self._contended_until = self._last_call_at + CONTENDED_FOR_S
        self._last_caller, self._last_call_at = tenant_id, time.monotonic()

    def idle_after(self, tenant_id: str, spent_s: float) -> None:
        self.note_caller(tenant_id)
        now = time.monotonic()
        uncontended = IDLE_RATIO_FOR_OTHER_ROLES if self.has_other_roles else 0
        ratio = IDLE_RATIO_CONTENDED if now < self._contended_until else uncontended
        self._idle_until = max(self._idle_until, now + spent_s * ratio)

    async def wait(self, rank: float) -> None:
        loop = asyncio.get_running_loop()
        resumed = loop.create_future()
        heapq.heappush(self._waiting, (rank, next(self._arrivals), resumed))
        if not self._resuming:
            self._resuming = True
            loop.call_soon(self._resume_next, loop)
        await resumed

    def _resume_next(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._waiting:
            self._resuming = False
        elif (idle_s := self._idle_until - time.monotonic()) > 0:
            loop.call_later(idle_s, self._resume_next, loop)
        else:
            resumed = heapq.heappop(self._waiting)[-1]
            if not resumed.cancelled():
                resumed.set_result(None)
            loop.call_soon(self._resume_next, loop)  # This runs after that request's time slice.


class RequestMeter:
    """Measures one request's processor time, charges it to `account`, and pauses the request between time slices."""

    def __init__(self, debts: CpuDebts, queue: CpuQueue, tenant_id: str, account: str, route: str) -> None:
        self.tenant_id = tenant_id
        self.account = account
        self.preempted = False
        self.body_bytes = 0
        self.free_s = FREE_S  # more for a request that does the work of others too
        # Called now and then during long work, so that an open transaction is not taken for a frozen process's.
        self.keep_alive: Callable[[], Awaitable[object]] | None = None
        self._alive_at = time.monotonic()
        self._route = route
        self._debts = debts
        self._queue = queue
        self._runner: greenlet | None = None
        self._spent_s = self._charged_s = 0.0
        self._slice_s = 0.0  # spent since it last paused
        self._slice_ends_at = 0.0
        self._reported = False
        queue.note_caller(tenant_id)

    def is_costly(self) -> bool:
        return self._debts.is_costly(self.account)

    def charge(self, seconds: float, cause: str) -> None:
        self._debts.charge(self.account, seconds)
        if self.is_costly():
            self.report_limited(cause)

    def report_limited(self, cause: str) -> None:
        if not self._reported:
            self._reported = True
            self._debts.report_limited(self.tenant_id, cause, self._route)

    def check(self) -> None:
        """Pause if the time slice is used up. A task or thread that merely inherited this meter is left alone."""
        if time.perf_counter() >= self._slice_ends_at and (runner := getcurrent()) is self._runner and runner.parent:
            runner.parent.switch(None)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`. A bare `sleep(0)` in it counts as a pause."""
        runner = self._runner = greenlet(self._drive)
        runner.gr_context = contextvars.copy_context()
        resume: Callable[[], Any] = partial(runner.switch, work)
        try:
            while True:
                awaited = self._step(resume)
                if runner.dead:
                    result: T = awaited
                    return result
                try:
                    await (self._pause() if awaited is None else pass_to_task(awaited))
                    resume = runner.switch
                except BaseException as error:
                    resume = partial(runner.throw, type(error), error)
        finally:
            self._runner = None
            CPU_SECONDS.labels("costly" if self._reported else "ordinary").inc(self._spent_s)

    def _drive(self, work: Coroutine[Any, Any, Any]) -> Any:
        """In the greenlet: step the coroutine, and hand whatever it awaits to `run`."""
        METER.set(self)
        caller = getcurrent().parent
        assert caller is not None
        try:
            awaited = work.send(None)
            while True:
                try:
                    caller.switch(awaited)
                except BaseException as error:
                    awaited = work.throw(error)
                else:
                    awaited = work.send(None)
        except StopIteration as done:
            return done.value

    def _step(self, resume: Callable[[], Any]) -> Any:
        self._slice_ends_at = time.perf_counter() + TIME_SLICE_S - self._slice_s
        began = time.thread_time()
        try:
            return resume()
        finally:
            spent_s = time.thread_time() - began
            self._spent_s += spent_s
            self._slice_s += spent_s
            if self._spent_s > self.free_s:
                self.charge(min(self._spent_s - self._charged_s, MAX_CHARGE_PER_STEP_S), "cpu")
                self._charged_s = self._spent_s
            if self._is_paced():
                self._queue.idle_after(self.tenant_id, spent_s)

    def _is_paced(self) -> bool:
        """Whether the request waits in the `CpuQueue`. The time that the queue leaves free is for all the others."""
        return self._spent_s > self.free_s or self.body_bytes > PACED_BODY_BYTES or self.is_costly()

    async def _pause(self) -> None:
        self._slice_s = 0.0
        if self._is_paced():
            # The rank is a moment, so that even the tenant with the most debt is resumed soon.
            await self._queue.wait(time.monotonic() + self._debts.debt_s(self.account))
        else:
            await asyncio.sleep(0)
        if self.keep_alive and time.monotonic() - self._alive_at > KEEP_ALIVE_EVERY_S:
            await self.keep_alive()
            self._alive_at = time.monotonic()
