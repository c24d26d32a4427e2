"""A TCP proxy that delays what its clients send, as a network between two zones does."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from scheduler.localstack.ports import HOST


class DelayingProxy(socketserver.ThreadingTCPServer):
    """It uses threads, because an event loop's timers are exact only to a millisecond. `delay_s` may be changed."""

    daemon_threads = True

    def __init__(self, server_port):
        super().__init__((HOST, 0), None)
        self.port = self.server_address[1]
        self.delay_s = 0.0
        self._server_port = server_port

    def finish_request(self, request, client_address):
        with socket.create_connection((HOST, self._server_port)) as server:
            for end in (request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            under_way = SimpleQueue()
            threading.Thread(target=_deliver, args=(under_way, server), daemon=True).start()
            threading.Thread(target=_receive, args=(server, request.sendall), daemon=True).start()
            _receive(request, lambda data: under_way.put((time.monotonic() + self.delay_s, data)))
            under_way.put(None)


def _receive(source, pass_on):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            pass_on(data)


def _deliver(under_way, sink):
    with suppress(OSError):
        for due, data in iter(under_way.get, None):
            if (wait_s := due - time.monotonic()) > 0:
                time.sleep(wait_s)
            sink.sendall(data)


@contextmanager
def delaying_proxy(server_port):
    with DelayingProxy(server_port) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
