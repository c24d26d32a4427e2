"""API clients that each run in a process of their own, so that a busy one does not slow the one that measures."""

import asyncio
import itertools
import time
from collections import Counter

import aiohttp

_QUIET_EVERY_S = 0.025
_WARM_UP_S = 3


def _session(url):
    timeout = aiohttp.ClientTimeout(total=60)
    return aiohttp.ClientSession(url, timeout=timeout, connector=aiohttp.TCPConnector(limit=0))


async def _send(session, token, method, path, body=None):
    """Return the answer's status, or 0 if there was none, and the seconds that it asks the client to wait."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        async with session.request(method, path, data=body, headers=headers) as answer:
            await answer.read()
            return answer.status, float(answer.headers.get("Retry-After", 0))
    except (aiohttp.ClientError, TimeoutError):
        return 0, 1


def flood(url, requests, window):
    """Send each of `requests` (token, method, path, body, copies) that many times at once, all through the window.

    Return the count of each status, by path.
    """
    statuses = {path: Counter() for _, _, path, _, _ in requests}

    async def repeat(session, token, method, path, body):
        while True:
            status, wait_s = await _send(session, token, method, path, body)
            statuses[path][status] += 1
            await asyncio.sleep(wait_s)

    async def run():
        await asyncio.sleep(window[0] - time.time())
        async with _session(url) as session:
            tasks = [asyncio.create_task(repeat(session, *each)) for *each, copies in requests for _ in range(copies)]
            await asyncio.sleep(window[1] - time.time())
            for task in tasks:
                task.cancel()

    asyncio.run(run())
    return statuses


def sample(requests, window):
    """Send `requests` (kind, url, token, method, path, body) in turn at a fixed pace, whether or not answers come.

    They begin before the window, as on a service in use. Return the status and the seconds of those within it, by kind.
    """
    start = max(window[0] - _WARM_UP_S, time.time())
    seen = {kind: [] for kind, *_ in requests}

    async def timed(session, at, kind, url, token, method, path, body):
        began = time.perf_counter()
        status, _ = await _send(session, token, method, url + path, body)
        if at >= window[0]:
            seen[kind].append((status, time.perf_counter() - began))

    async def run():
        async with _session(None) as session, asyncio.TaskGroup() as tasks:
            for number, request in enumerate(itertools.cycle(requests)):
                if (at := start + number * _QUIET_EVERY_S) >= window[1]:
                    break
                await asyncio.sleep(at - time.time())
                tasks.create_task(timed(session, at, *request))

    asyncio.run(run())
    return seen
