"""The API as a careful user calls it: on either process, again and again until there is a clear answer."""

import asyncio
import itertools
import time

import aiohttp

from tests.faults.history import Write
from tests.faults.rig import PATIENCE_S
from tests.support.processes import TOKEN

_ROUTES = {
    "put": ("PUT", "schedules/{}"),
    "delete": ("DELETE", "schedules/{}"),
    "pause": ("POST", "schedules/{}/pause"),
    "resume": ("POST", "schedules/{}/resume"),
    "run": ("POST", "schedules/{}/run"),
    "backfill": ("POST", "schedules/{}/backfills"),
    "redrive": ("POST", "redrive"),
    "dismiss": ("POST", "dismiss"),
}


class Client:
    """It waits for a frozen process, since a request that it gave up on could take effect after a later one."""

    def __init__(self, urls, history, now=time.time):
        self._now = now
        self._urls = itertools.cycle(urls)
        self._history = history
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(), connector=aiohttp.TCPConnector(force_close=True)
        )

    async def close(self):
        await self._session.close()

    async def call(self, method, path, body=None, *, token=TOKEN, key=None):
        """Gives the status of each try, and the last answer."""
        headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": key} if key else {})
        statuses = []
        async with asyncio.timeout(PATIENCE_S):
            while True:
                try:
                    async with self._session.request(
                        method, next(self._urls) + path, json=body, headers=headers
                    ) as reply:
                        answer = await reply.json(content_type=None)
                    statuses.append(reply.status)
                    if reply.status < 500:
                        return tuple(statuses), answer or {}
                except aiohttp.ClientError:
                    statuses.append(None)
                await asyncio.sleep(min(0.05 * len(statuses), 0.5))

    async def set_up(self, path, body):
        statuses, answer = await self.call("PUT", path, body)
        assert statuses[-1] < 300, answer

    async def usage(self):
        """Return every count of every tenant, by tenant, day and name."""
        _, page = await self.call("GET", "/v1/usage?limit=1000")
        assert page["next"] is None
        names = ("succeeded", "failed", "skipped", "attempts", "cancelled", "unknown")
        return {(item["tenant"], item["day"], name): item[name] for item in page["items"] for name in names}

    async def dead_letters(self, tenant):
        """Return the ids on every page of the tenant's list."""
        ids, cursor = [], ""
        while cursor is not None:
            _, page = await self.call("GET", f"/v1/tenants/{tenant}/dead-letters?limit=1000&cursor={cursor}")
            ids += [run["id"] for run in page["items"]]
            cursor = page["next"]
        return ids

    async def write(self, kind, tenant, name, body=None, key=None):
        """Logs the write, and gives whether it was acknowledged."""
        method, path = _ROUTES[kind]
        began = self._now()
        statuses, answer = await self.call(method, f"/v1/tenants/{tenant}/{path.format(name)}", body, key=key)
        kept = {field: answer[field] for field in ("id", "version", "detail") if field in answer}
        write = Write(kind, tenant, name, body, key, began, self._now(), statuses, kept)
        self._history.writes.append(write)
        return write.acknowledged

    async def write_in_bulk(self, kind, tenant, names, body, key):
        """Log a bulk job as one write of each schedule, which lasts until the job has ended."""
        began, path = self._now(), f"/v1/tenants/{tenant}/bulk"
        statuses, job = await self.call("POST", path, body | {"action": kind, "select": {"names": names}}, key=key)
        async with asyncio.timeout(PATIENCE_S):
            while job.get("state") == "running":
                await asyncio.sleep(0.1)
                _, job = await self.call("GET", f"{path}/{job['id']}")
        kept = {field: job[field] for field in ("id", "state", "detail") if field in job}
        refused = {*job.get("unknown_names", ()), *(refusal["name"] for refusal in job.get("refusals", ()))}
        for name in names:
            own = (*statuses[:-1], 409) if name in refused else statuses
            self._history.writes.append(Write(kind, tenant, name, body, key, began, self._now(), own, kept))
