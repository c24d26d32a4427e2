"""The demo's webhook receiver. It does what a tenant's endpoint should: check the signature, then respond."""

import hashlib
import hmac
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from standardwebhooks import Webhook, WebhookVerificationError

from scheduler.localstack.errors import LocalStackError

LARGEST_BODY_BYTES = 2**20


class Receiver:
    """Serves from a thread while it is entered. Until it has its `secret`, it asks senders to try again.

    A target with a `Demo-Broken` header gets 404, so that a newcomer can try a failure.
    """

    def __init__(self, host: str, port: int, say: Callable[[str], None]) -> None:
        self.secret: str | None = None
        self._say = say
        try:
            self._server = _Server((host, port), _Handler)
        except OSError as error:
            raise LocalStackError(f"the demo's receiver cannot listen on {host}:{port}: {error.strerror}") from None
        self._server.receiver = self
        self.port = self._server.server_port

    def answer(self, body: bytes, headers: dict[str, str]) -> tuple[HTTPStatus, str]:
        if self.secret is None:
            return HTTPStatus.SERVICE_UNAVAILABLE, "not ready"
        try:
            event = Webhook(self.secret).verify(body, headers)
        except (WebhookVerificationError, ValueError):
            return HTTPStatus.UNAUTHORIZED, "bad signature"
        data = event["data"]
        if event["type"] == "target.verify":
            return HTTPStatus.OK, hmac.new(self.secret.encode(), data["challenge"].encode(), hashlib.sha256).hexdigest()
        if headers.get("Demo-Broken"):
            return HTTPStatus.NOT_FOUND, "broken on request"
        schedule = f"{event['tenant_id']}/{data['schedule_name']}"
        self._say(f"{event['occurred_at']}  {'webhook, signature ok':<22}  {schedule}  for {data['scheduled_at']}")
        return HTTPStatus.OK, "ok"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.1], name="receiver", daemon=True).start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    receiver: Receiver


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            status, text = HTTPStatus.LENGTH_REQUIRED, "no Content-Length"
        elif len(length) > 9 or int(length) > LARGEST_BODY_BYTES:
            status, text = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"more than {LARGEST_BODY_BYTES} bytes"
        else:
            status, text = self.server.receiver.answer(self.rfile.read(int(length)), dict(self.headers))
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because each delivery is printed already."""
