"""`/healthz`, `/readyz` and `/metrics`, which every process answers."""

import hmac
from collections.abc import Callable, Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from scheduler.operations.keys import hash_token
from scheduler.service.addresses import configured_hosts, without_addresses
from scheduler.service.roles import Role
from scheduler.settings import Settings


def add_probes(
    app: web.Application, roles: Mapping[str, Role], warnings: Callable[[], list[str]], settings: Settings
) -> None:
    hosts = configured_hosts(settings)

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(request: web.Request) -> web.Response:
        def shown(texts: list[str]) -> list[str]:
            return texts if _is_operator(request, settings) else [without_addresses(text, hosts) for text in texts]

        problems = {name: shown(role.problems()) for name, role in roles.items()}
        ready = not any(problems.values())
        answer = {"ready": ready, "roles": problems} | ({"warnings": shown(found)} if (found := warnings()) else {})
        return web.json_response(answer, status=200 if ready else 503, headers={"Cache-Control": "no-store"})

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])


def _is_operator(request: web.Request, settings: Settings) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if settings.token is None or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(hash_token(token.strip()), hash_token(settings.operator_token()))
