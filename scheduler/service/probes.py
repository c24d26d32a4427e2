"""`/healthz`, `/readyz` and `/metrics`, which every process answers."""

from collections.abc import Callable, Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from scheduler.service.roles import Role


def add_probes(app: web.Application, roles: Mapping[str, Role], warnings: Callable[[], list[str]]) -> None:
    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        problems = {name: role.problems() for name, role in roles.items()}
        ready = not any(problems.values())
        answer = {"ready": ready, "roles": problems} | ({"warnings": found} if (found := warnings()) else {})
        return web.json_response(answer, status=200 if ready else 503)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
