"""Adding the API's routes to an aiohttp application."""

from functools import cache
from importlib.resources import files

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.api.bodies import drop_unread_compressed
from scheduler.api.console import add_console
from scheduler.api.context import ApiContext
from scheduler.api.openapi import openapi_document
from scheduler.api.problems import as_problems
from scheduler.api.route import Route, respond
from scheduler.api.routes import ROUTES
from scheduler.operations.transactions import Resources
from scheduler.settings import Settings
from scheduler.storage.notifier import Notifier


def add_api(app: web.Application, settings: Settings, resources: Resources, *, has_other_roles: bool = True) -> None:
    """Add the routes and the console. The caller opens and closes the database."""
    notifier = resources.notifier = Notifier(resources.database)
    api = ApiContext(settings, resources)
    api.cpu_queue.has_other_roles = has_other_roles

    async def close_clients(_: web.Application) -> None:
        await notifier.close()
        await api.sender.close()
        if api.authenticator.people:
            api.authenticator.people.provider.close()

    app.middlewares.extend([drop_unread_compressed, as_problems])
    app.on_cleanup.append(close_clients)
    app.add_routes([web.get("/openapi.json", _openapi), web.get("/asyncapi.json", _asyncapi)])
    add_console(app)
    for route in ROUTES:
        # Any segment matches, so that a bad name is told why it is bad.
        app.router.add_route(route.method, route.path.replace("}", ":[^/]+}"), _handler(route, api))


def _handler(route: Route, api: ApiContext) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await respond(route, api, request)

    return handle


@cache
def _openapi_bytes() -> bytes:
    return orjson.dumps(openapi_document(ROUTES))


async def _openapi(_: web.Request) -> web.Response:
    return web.Response(body=_openapi_bytes(), content_type="application/json")


async def _asyncapi(_: web.Request) -> web.Response:
    document = files("schemas").joinpath("contracts/asyncapi.json").read_bytes()
    return web.Response(body=document, content_type="application/json")
