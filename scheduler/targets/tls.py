"""TLS contexts for the targets that have a private CA or a client certificate.

aiohttp pools connections by their context, so a connection is reused only by the target that opened it.
"""

import asyncio
import os
import ssl
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from scheduler.targets.credentials import Credentials, TlsSettings

MAX_CONTEXTS = 128  # each takes about 1 MB, for the system's CAs


class _Key(NamedTuple):
    target_id: str
    tls: TlsSettings
    shows_certificate: bool


class TlsContexts:
    """A cache of contexts. Making one is slow, so one thread makes them, for each tenant in turn."""

    def __init__(self) -> None:
        self._contexts: LRUCache[_Key, ssl.SSLContext] = LRUCache(MAX_CONTEXTS)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._thread = ThreadPoolExecutor(1, "tls")

    async def get(self, credentials: Credentials, origin: str) -> ssl.SSLContext | None:
        """Return the context for the target's connections to this origin, or None if the default one will do."""
        if (tls := credentials.tls) is None:
            return None
        key = _Key(credentials.target_id, tls, origin in tls.origins)
        if key not in self._contexts:
            async with self._turns.setdefault(credentials.tenant_id, asyncio.Lock()):
                if key not in self._contexts:
                    making = asyncio.get_running_loop().run_in_executor(self._thread, _new_context, key)
                    self._contexts[key] = await making
        return self._contexts[key]


def _new_context(key: _Key) -> ssl.SSLContext:
    context, tls = ssl.create_default_context(), key.tls
    if tls.ca:
        context.load_verify_locations(cadata=tls.ca)
        # An intermediate CA is enough. Later Pythons turn on strict checks, which many private CAs fail.
        context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    if tls.client_cert and tls.client_key and key.shows_certificate:
        load_client_certificate(context, tls.client_cert, tls.client_key)
        context.post_handshake_auth = True  # for a server that asks only on some paths
    return context


def load_client_certificate(context: ssl.SSLContext, client_cert: str, client_key: str) -> None:
    with _path_to(client_cert) as cert_path, _path_to(client_key) as key_path:
        context.load_cert_chain(cert_path, key_path, password="")  # without one, OpenSSL may ask at the terminal


@contextmanager
def _path_to(text: str) -> Iterator[str]:
    """Yield a path to the text, because `ssl` reads keys only from files. The file has no name in any folder."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("tls"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
