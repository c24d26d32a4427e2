"""The far end of the http targets, on loopback, and the jobs that report their outcomes."""

import asyncio
import random
import time
from urllib.parse import urlsplit

from aiohttp import web

from scheduler.localstack.ports import HOST
from tests.faults.history import Report, Request

TIMEOUT_S = 2
# For each endpoint, the statuses from which it draws. None hangs beyond the time limit.
ENDPOINTS = {
    "steady": [200],
    "flaky": [200] * 14 + [500, 503, 503, 429, 400, None],
    "dead": [503],
}


class Receiver:
    def __init__(self, client, history):
        self.url = None
        self._client = client
        self._history = history
        self._random = random.Random(f"{history.seed}/receiver")
        self._jobs = {}
        self._runner = None

    async def start(self):
        app = web.Application()
        app.router.add_post("/{endpoint}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, 0, backlog=1024).start()
        self.url = f"http://{HOST}:{self._runner.addresses[0][1]}"

    async def finish_jobs(self):
        await asyncio.gather(*self._jobs.values())

    async def close(self):
        for job in self._jobs.values():
            job.cancel()
        if self._runner:
            await self._runner.cleanup()

    async def _handle(self, request):
        try:
            data = (await request.json())["data"]
        except ConnectionError:  # the worker died in mid-request
            return web.Response(status=400)
        run = request.headers["webhook-id"]
        status = self._random.choice(ENDPOINTS[request.match_info["endpoint"]])
        self._history.requests.append(
            Request("http", run, data["attempt"], data["payload"], time.time(), status == 200)
        )
        if status == 200 and "report" in data and run not in self._jobs:
            self._jobs[run] = asyncio.create_task(self._work(run, data["report"], data["payload"]))
        if status is None:
            await asyncio.sleep(TIMEOUT_S + 0.5)
        return web.Response(status=status or 504)

    async def _work(self, run, report, payload):
        await asyncio.sleep(self._random.uniform(0, payload["work_s"]))
        if payload["heartbeat"]:
            await self._client.call("POST", urlsplit(report["heartbeat_url"]).path, token=report["token"])
        state = self._random.choice(["succeeded"] * 22 + ["failed", "failed", None])
        if state is None:  # a job that died
            return
        began = time.time()
        statuses, _ = await self._client.call(
            "POST", urlsplit(report["url"]).path, {"state": state}, token=report["token"]
        )
        self._history.reports.append(Report(run, state, began, statuses))
