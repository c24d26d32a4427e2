"""Builds roles from settings. Each is imported only if it is wanted: faust alone takes over a second."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from aiohttp import web

from scheduler.operations.monitor import Monitor
from scheduler.storage.connection import conninfo


class Role(Protocol):
    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, through any outage."""

    def problems(self) -> list[str]:
        """Return why the role is not ready."""


def _api(monitor: Monitor, app: web.Application) -> Role:
    from scheduler.api.role import ApiRole

    return ApiRole(monitor, app)


def _worker(monitor: Monitor, _: web.Application) -> Role:
    from scheduler.worker.role import WorkerRole

    return WorkerRole(monitor)


def _commands(monitor: Monitor, _: web.Application) -> Role:
    from scheduler.commands.role import CommandsRole

    return CommandsRole(monitor)


def _relay(monitor: Monitor, _: web.Application) -> Role:
    from relay.role import RelayRole

    settings = monitor.settings
    return RelayRole(conninfo(settings.dsn(), "relay"), settings.kafka(), settings.topics())


def _streams(monitor: Monitor, _: web.Application) -> Role:
    from streams.role import StreamsRole

    settings = monitor.settings
    return StreamsRole(
        conninfo(settings.dsn(), "streams"),
        settings.kafka(),
        settings.platform_topic,
        settings.platform_types(),
        settings.group_prefix,
    )


# In the order in which they stop: the relay outlasts those who write to the outbox.
BUILDERS: dict[str, Callable[[Monitor, web.Application], Role]] = {
    "api": _api,
    "worker": _worker,
    "commands": _commands,
    "relay": _relay,
    "streams": _streams,
}
