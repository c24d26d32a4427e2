"""A process's life: check, listen, run the roles, and stop them in order."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
from collections.abc import Collection
from importlib.metadata import version

from aiohttp import web

from scheduler.ids import new_process_id
from scheduler.metrics import BUILD, start_counters
from scheduler.operations.monitor import Monitor
from scheduler.recurrence import TZDATA_VERSION
from scheduler.service.probes import add_probes
from scheduler.service.roles import BUILDERS
from scheduler.settings import Settings
from scheduler.storage.schema import check_schema
from schemas.errors import Misconfigured, Unavailable

log = logging.getLogger(__name__)

STOP_WITHIN_S = 20
_FIRST_TOKEN_S = 2


async def serve(settings: Settings, names: Collection[str], host: str, port: int) -> bool:
    """Run the named roles. Return True after a stop signal, and False if a role crashed."""
    if settings.url is None:
        reachable = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        settings = settings.model_copy(update={"url": f"http://{reachable}:{port}" if "api" in names else None})
    monitor = Monitor(new_process_id(), names, settings)
    check_schema(settings.dsn())
    if "worker" in names and (tokens := settings.kafka().tokens):
        # A worker starts without Kafka too. This only spares its producer a refused first login.
        with contextlib.suppress(Unavailable):
            await tokens.wait_async(_FIRST_TOKEN_S)
    async with monitor.running():
        return await _run_roles(monitor, names, host, port)


async def _run_roles(monitor: Monitor, names: Collection[str], host: str, port: int) -> bool:
    app = web.Application()
    roles = {name: build(monitor, app) for name, build in BUILDERS.items() if name in names}
    add_probes(app, roles, monitor.warnings, monitor.settings)
    BUILD.labels(version("duecourse"), TZDATA_VERSION).set(1)
    start_counters()
    _tune_interpreter()

    asked = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, asked.set)
    stops = {name: asyncio.Event() for name in roles}
    runner = await _listen(app, host, port)
    tasks = {name: asyncio.create_task(role.run(stops[name])) for name, role in roles.items()}
    log.info("serving", extra={"roles": list(roles), "host": host, "port": port})

    waiting = asyncio.create_task(asked.wait())
    await asyncio.wait([waiting, *tasks.values()], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    await runner.cleanup()
    for name, task in tasks.items():
        stops[name].set()
        try:
            await asyncio.wait_for(task, STOP_WITHIN_S)
        except Exception:
            log.exception("a role did not stop cleanly", extra={"role": name})
    log.info("stopped")
    return asked.is_set()


async def _listen(app: web.Application, host: str, port: int) -> web.AppRunner:
    # A small buffer, because each connection fills its own before the request is admitted.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5, read_bufsize=2**14)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        raise Misconfigured(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    return runner


def _tune_interpreter() -> None:
    # A worker may have a thousand requests open, which is over the usual soft limit on files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))
    # A batch makes tens of thousands of short-lived objects and no cycles: collecting in mid-batch finds nothing.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
