"""The far end of a call that needs credentials: a private CA, a token endpoint and an API, on loopback."""

import asyncio
import base64
import ssl
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

import trustme
from aiohttp import web

CLIENT_ID, CLIENT_SECRET = "duecourse", "s3cret+with/odd=ch:ars&%41"


class PrivateCa:
    def __init__(self):
        self.ca = trustme.CA()
        self.pem = self.ca.cert_pem.bytes().decode()

    def server_context(self, *, wants_certificate=True):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.ca.issue_cert("127.0.0.1").configure_cert(context)
        self.ca.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_OPTIONAL
        return context

    def tls(self, name="client", **options):
        """A target's `tls`, with a new client certificate."""
        issued = self.ca.issue_cert(f"{name}.test", common_name=name, **options)
        cert = b"".join(pem.bytes() for pem in issued.cert_chain_pems).decode()
        return {"ca": self.pem, "client_cert": cert, "client_key": issued.private_key_pem.bytes().decode()}


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: bytes
    client: str | None  # the common name of the client certificate


@dataclass
class ProtectedApi:
    """Issues tokens at /token, and wants one everywhere else unless `open`. A script's items are responses."""

    url: str = ""
    client_auth: str = "basic"  # or "form", or "unescaped_basic"
    expires_in: object = 3600
    open: bool = False
    token_delay_s: float = 0
    token_script: list = field(default_factory=list)
    script: list = field(default_factory=list)
    tokens: dict = field(default_factory=dict)  # the valid ones, each with when it expires
    issued: int = 0
    token_calls: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    refused: int = 0

    @property
    def auth(self):
        """A target's `auth`."""
        token_url = f"{self.url}/token"
        return {"type": "oauth2", "token_url": token_url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}

    async def issue(self, request):
        self.token_calls.append(await _call(request))
        await asyncio.sleep(self.token_delay_s)
        if self.token_script:
            return self.token_script.pop(0)
        form = await request.post()
        basic = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode().split(":", 1)
        offered = {
            "basic": [unquote(part) for part in basic],
            "unescaped_basic": basic,
            "form": [form.get("client_id"), form.get("client_secret")],
        }
        if form["grant_type"] != "client_credentials" or offered[self.client_auth] != [CLIENT_ID, CLIENT_SECRET]:
            return web.json_response({"error": "invalid_client"}, status=401)
        self.issued += 1
        token = f"token-number-{self.issued}"
        self.tokens[token] = time.monotonic() + float(self.expires_in or 3600)
        lifetime = {} if self.expires_in is None else {"expires_in": self.expires_in}
        return web.json_response({"access_token": token, "token_type": "bearer", "scope": "narrower", **lifetime})

    async def serve(self, request):
        self.calls.append(await _call(request))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.open and self.tokens.get(token, 0) < time.monotonic():
            self.refused += 1
            return web.Response(status=401, text=f"{token} is not valid")
        return self.script.pop(0) if self.script else web.Response()


async def _call(request):
    subject = (request.get_extra_info("peercert") or {}).get("subject", ())
    client = dict(part[0] for part in subject).get("commonName")
    headers = {name.lower(): value for name, value in request.headers.items()}
    return Call(request.method, request.path, headers, await request.read(), client)


@asynccontextmanager
async def protected_api(ssl_context=None, **behaviour):
    api = ProtectedApi(**behaviour)
    app = web.Application()
    app.router.add_post("/token", api.issue)
    app.router.add_route("*", "/{path:.*}", api.serve)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start()
    api.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield api
    finally:
        await runner.cleanup()
