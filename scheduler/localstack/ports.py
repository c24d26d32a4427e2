"""Free ports on loopback."""

import random
import socket

HOST = "127.0.0.1"

# Below the kernel's range for outgoing connections, so that no client takes a server's port while it restarts.
_CANDIDATES = range(15000, 32000)
_handed_out: set[int] = set()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port(preferred: int | None = None) -> int:
    """Return `preferred` if nothing listens there, or else a free port that was not returned before."""
    port = preferred
    while port is None or not is_free(port):
        candidate = random.SystemRandom().choice(_CANDIDATES)
        port = None if candidate in _handed_out else candidate
    _handed_out.add(port)
    return port
