"""An OAuth 2 token endpoint on loopback, whose tokens the `secured_kafka` broker takes."""

import base64
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

import jwt

from scheduler.localstack.ports import HOST

CLIENT_SECRET = "hunter2 +/=:%é"


def unsigned_token(user, life_s, scope="kafka"):
    """Gives the token and its expiry."""
    expires_at = time.time() + life_s
    claims = {"sub": user, "scope": scope, "exp": expires_at, "jti": uuid.uuid4().hex}
    return jwt.encode(claims, None, "none"), expires_at


def provide():
    """A token provider."""
    return unsigned_token("service", 300)


class TokenServer(ThreadingHTTPServer):
    """A token's user is the client's id. While `answer` is a status and a body, every request gets those."""

    def __init__(self, life_s=300, tls=None):
        super().__init__((HOST, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}/token"
        self.life_s = life_s
        self.answer = None
        self.issued = []

    def settings(self, user):
        return {
            "DUECOURSE_KAFKA_SASL_MECHANISM": "OAUTHBEARER",
            "DUECOURSE_KAFKA_SASL_TOKEN_URL": self.url,
            "DUECOURSE_KAFKA_SASL_CLIENT_ID": user,
            "DUECOURSE_KAFKA_SASL_CLIENT_SECRET": CLIENT_SECRET,
            "DUECOURSE_KAFKA_SASL_SCOPE": "kafka",
        }

    def grant(self, authorization, form):
        if authorization is None:
            return 401, {"error": "invalid_client"}
        user, secret = map(unquote_plus, base64.b64decode(authorization.removeprefix("Basic ")).decode().split(":", 1))
        if secret != CLIENT_SECRET or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        token, _ = unsigned_token(user, self.life_s, form["scope"][0])
        self.issued.append(token)
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.life_s}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        status, body = self.server.answer or self.server.grant(self.headers["Authorization"], form)
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_arguments):
        pass
