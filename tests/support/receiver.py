"""The far end of a webhook, on loopback."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

HANG = "hang"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes
    query: str
    method: str = "POST"

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def data(self):
        return json.loads(self.body)["data"]


class Receiver:
    """Gives the answers in `script`, and then `status` for ever. An answer is a status, `(status, headers)` or HANG."""

    def __init__(self):
        self.url = None
        self.requests = []
        self.script = []
        self.status = 200
        self.hanging = 0
        self._let_go = asyncio.Event()

    def let_go(self):
        """Answers the requests that hang with 200."""
        self._let_go.set()
        self._let_go = asyncio.Event()

    async def handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = await request.read()
        self.requests.append(Received(request.path, headers, body, request.query_string, request.method))
        answer = self.script.pop(0) if self.script else self.status
        if answer == HANG:
            self.hanging += 1
            try:
                await self._let_go.wait()
            finally:
                self.hanging -= 1
            answer = 200
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        return web.Response(status=status, headers=headers)


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", receiver.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield receiver
    finally:
        receiver.let_go()
        await runner.cleanup()
