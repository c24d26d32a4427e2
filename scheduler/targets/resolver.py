"""From a host's name to a socket that the egress guard has passed.

A look-up blocks a thread for as long as the name's servers like, and cannot be cancelled. In a shared pool one
tenant's slow names would take every thread. So each look-up has a thread of its own, and each tenant a few at a time.
"""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import AddrInfoType
from aiohttp.abc import AbstractResolver, ResolveResult

from scheduler.targets.egress import Network, may_dial
from schemas.errors import DuecourseError

LOOKUPS_PER_TENANT = 8
_REMEMBER_S = 10
_REMEMBER_NAMES = 4096

dialling_for: ContextVar[str] = ContextVar("dialling_for")  # the tenant
refused_addresses: ContextVar[list[str]] = ContextVar("refused_addresses")  # collected for a caller that sets it

# A failure is a value, because a look-up may outlive all who waited for it.
_Answer = list[tuple[Any, ...]] | OSError


class RefusedAddress(DuecourseError, OSError):
    """Also an OSError, so that the client goes on to the host's next address."""


def guarded_socket(allowed: Sequence[Network], target: AddrInfoType) -> socket.socket:
    """Every connection starts here, with the very address that it will dial."""
    family, kind, protocol, _name, address = target
    if not may_dial(str(address[0]), allowed):
        refused_addresses.get([]).append(str(address[0]))
        raise RefusedAddress("the address is not public")
    return socket.socket(family, kind, protocol)


class FairResolver(AbstractResolver):
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._running: dict[str, asyncio.Future[_Answer]] = {}
        self._known: dict[str, tuple[float, _Answer]] = {}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answer = await self._answer(host)
        if isinstance(answer, OSError):
            raise OSError(*answer.args)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        found = [
            ResolveResult(hostname=host, host=address[0], port=port, family=kind, proto=protocol, flags=flags)
            for kind, _type, protocol, _name, address in answer
        ]
        # Or a refused address, tried last, would hide why a permitted one failed.
        return [each for each in found if may_dial(each["host"], self._allowed)] or found

    async def close(self) -> None:
        self._known.clear()

    async def _answer(self, host: str) -> _Answer:
        if (answer := self._remembered(host)) is not None:
            return answer
        if host not in self._running:
            slots = self._slots.setdefault(dialling_for.get(), asyncio.Semaphore(LOOKUPS_PER_TENANT))
            await slots.acquire()
            if host in self._running or self._remembered(host) is not None:
                slots.release()
                return await self._answer(host)
            self._start(host, slots)
        return await asyncio.shield(self._running[host])

    def _remembered(self, host: str) -> _Answer | None:
        until, answer = self._known.get(host, (0, None))
        return answer if time.monotonic() < until else None

    def _start(self, host: str, slots: asyncio.Semaphore) -> None:
        loop = asyncio.get_running_loop()
        finish = partial(self._finish, host, slots)
        self._running[host] = loop.create_future()

        def look_up() -> None:
            answer = _addresses(host)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish, answer)

        try:
            threading.Thread(target=look_up, name="dns", daemon=True).start()
        except RuntimeError:
            loop.call_soon(finish, OSError("no thread is free for the look-up"))

    def _finish(self, host: str, slots: asyncio.Semaphore, answer: _Answer) -> None:
        slots.release()
        self._running.pop(host).set_result(answer)
        self._known.pop(host, None)
        if not isinstance(answer, OSError):
            self._known[host] = (time.monotonic() + _REMEMBER_S, answer)
        if len(self._known) > _REMEMBER_NAMES:
            del self._known[next(iter(self._known))]


def _addresses(host: str) -> _Answer:
    try:
        return list(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except OSError as error:
        return error
    except ValueError:
        return OSError("not a host name")
