"""Resolving host names fairly, and opening sockets only to addresses that the egress guard allows.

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

from scheduler.targets.egress import Network, may_dial, refused_addresses
from schemas.errors import DuecourseError

LOOKUPS_PER_TENANT = 8
_REMEMBER_S = 10
_REMEMBER_NAMES = 4096

current_tenant: ContextVar[str] = ContextVar("current_tenant")  # whose look-up slots a request uses

# A failure is a value, because a look-up may outlive all who waited for it.
_Lookup = list[tuple[Any, ...]] | OSError


class RefusedAddress(DuecourseError, OSError):
    """The guard refused an address. It is an OSError, so that the client goes on to the host's next address."""


def guarded_socket(allowed: Sequence[Network], target: AddrInfoType) -> socket.socket:
    """Return a socket for the address if the guard allows it. Every connection gets its socket here."""
    family, kind, protocol, _name, address = target
    if not may_dial(str(address[0]), allowed):
        refused_addresses.get([]).append(str(address[0]))
        raise RefusedAddress("the address is not public")
    return socket.socket(family, kind, protocol)


class FairResolver(AbstractResolver):
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._running: dict[str, asyncio.Future[_Lookup]] = {}
        self._known: dict[str, tuple[float, _Lookup]] = {}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answer = await self._look_up(host)
        if isinstance(answer, OSError):
            raise OSError(*answer.args)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        found = [
            ResolveResult(hostname=host, host=address[0], port=port, family=kind, proto=protocol, flags=flags)
            for kind, _type, protocol, _name, address in answer
        ]
        # Leave out refused addresses, because one that is tried last would hide why an allowed one failed.
        return [each for each in found if may_dial(each["host"], self._allowed)] or found

    async def close(self) -> None:
        self._known.clear()

    async def _look_up(self, host: str) -> _Lookup:
        if (answer := self._remembered(host)) is not None:
            return answer
        if host not in self._running:
            slots = self._slots.setdefault(current_tenant.get(), asyncio.Semaphore(LOOKUPS_PER_TENANT))
            await slots.acquire()
            if host in self._running or self._remembered(host) is not None:
                slots.release()
                return await self._look_up(host)
            self._start(host, slots)
        return await asyncio.shield(self._running[host])

    def _remembered(self, host: str) -> _Lookup | None:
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

    def _finish(self, host: str, slots: asyncio.Semaphore, answer: _Lookup) -> None:
        slots.release()
        self._running.pop(host).set_result(answer)
        self._known.pop(host, None)
        if not isinstance(answer, OSError):
            self._known[host] = (time.monotonic() + _REMEMBER_S, answer)
        if len(self._known) > _REMEMBER_NAMES:
            del self._known[next(iter(self._known))]


def _addresses(host: str) -> _Lookup:
    try:
        return list(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except OSError as error:
        return error
    except ValueError:
        return OSError("not a host name")
