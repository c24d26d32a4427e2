"""Waiting on a condition rather than on the clock."""

import asyncio
import inspect
import time

POLL_S = 0.05


def wait_until(condition, timeout=30, what=None):
    """The first truthy value of `condition()`. `what` is a text, or a function that gives one, for the failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise _timed_out(condition, timeout, what, value)
        time.sleep(POLL_S)
    return value


async def eventually(condition, timeout=30, what=None):
    """`wait_until` for async tests. `condition` may be a plain function or give an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise _timed_out(condition, timeout, what, value)
        await asyncio.sleep(POLL_S)


def _timed_out(condition, timeout, what, last_value):
    description = what() if callable(what) else what or _source(condition)
    return AssertionError(f"Waited {timeout} s in vain for: {description}\nIts last value was {last_value!r}")


def _source(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
