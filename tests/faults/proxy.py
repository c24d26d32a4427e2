"""A TCP proxy between one process and Postgres, which can cut connections and act at a chosen reply."""

import asyncio
import re
from contextlib import suppress

from scheduler.localstack.ports import HOST, free_port
from tests.support.waiting import eventually

# Messages of Postgres's wire protocol: ReadyForQuery with its transaction status, and CommandComplete.
_READY = b"Z\0\0\0\x05"
_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"
_WROTE = re.compile(rb"C\0\0\0.(COPY|UPDATE|DELETE|INSERT 0) [1-9]\d*\0", re.DOTALL)


class Link:
    """One client's connection. Postgres knows it by `client_port`."""

    def __init__(self, client, server):
        self.client_port = server.get_extra_info("sockname")[1]
        self.in_transaction = False
        self._wrote = False
        self._ends = (client, server)

    def follow(self, reply):
        """Whether this reply confirms the commit of a transaction that wrote."""
        self._wrote = self._wrote or bool(_WROTE.search(reply))
        committed = self._wrote and _COMMITTED in reply
        if reply[-6:-1] == _READY:
            self.in_transaction = reply.endswith(b"T")
            self._wrote = self._wrote and self.in_transaction
        return committed

    def cut(self):
        for end in self._ends:
            end.transport.abort()


class Proxy:
    def __init__(self, server_port):
        self.port = free_port()
        self.links = set()
        self.server_port = server_port
        self._listener = None
        self._trap = None

    async def start(self):
        self._listener = await asyncio.start_server(self._serve, HOST, self.port)

    async def close(self):
        if self._listener:
            self._listener.close()
        await eventually(lambda: not self.cut())

    def cut(self):
        """Gives how many connections it cut."""
        links = list(self.links)
        for link in links:
            link.cut()
        return len(links)

    async def lose_commit_reply(self):
        """Cuts a connection in place of passing on Postgres's word that a write has committed."""
        return await self._at_reply(lambda _link, committed: committed, Link.cut)

    async def in_transaction(self, act, skip):
        """Calls `act` just before a reply inside a transaction is passed on, after letting `skip` such replies by."""
        countdown = iter(range(skip, -1, -1))
        return await self._at_reply(lambda link, _: link.in_transaction and not next(countdown), lambda _link: act())

    async def _at_reply(self, matches, act):
        sprung = asyncio.get_running_loop().create_future()

        def trap(link, committed):
            if not sprung.done() and matches(link, committed):
                act(link)
                sprung.set_result(link)

        self._trap = trap
        try:
            return await sprung
        finally:
            self._trap = None

    async def _serve(self, from_client, client):
        try:
            from_server, server = await asyncio.open_connection(HOST, self.server_port)
        except OSError:
            client.transport.abort()
            return
        link = Link(client, server)
        self.links.add(link)
        try:
            await asyncio.gather(self._pass(from_client, server), self._pass(from_server, client, link))
        finally:
            self.links.discard(link)

    async def _pass(self, source, sink, replies_of=None):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                if replies_of:
                    committed = replies_of.follow(data)
                    if self._trap:
                        self._trap(replies_of, committed)
                if sink.is_closing():
                    break
                sink.write(data)
                await sink.drain()
        sink.close()
