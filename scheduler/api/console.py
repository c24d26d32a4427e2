"""Serves the web console: the static files of `scheduler/console`, which call the public API like any client."""

import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath
from typing import get_args

from aiohttp import web
from aiohttp.typedefs import Handler

from schemas.schedule_fields import OPTION_DEFAULTS, default_horizon_s
from schemas.vocabulary import MissedPolicy

# Stated here, because the types that a system registers vary and browsers refuse a module of the wrong one.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # always revalidated, so that an upgrade never mixes old and new modules
}


def add_console(app: web.Application) -> None:
    """Add a route for each file, so that no part of a request ever names a path on disk."""
    for path, file in _walk(files("scheduler") / "console", PurePosixPath("/console")):
        if path.suffix in MEDIA_TYPES:
            route = "/" if path.name == "index.html" else str(path)
            app.router.add_get(route, _handler(file.read_bytes(), MEDIA_TYPES[path.suffix]))
    app.router.add_get("/console/defaults.js", _handler(_defaults_module(), MEDIA_TYPES[".js"]))


def _defaults_module() -> bytes:
    """Return a JavaScript module with the defaults of a schedule's options, so that the console keeps no copy."""
    horizons = {policy: default_horizon_s(policy) for policy in get_args(MissedPolicy)}
    exports = {"DEFAULTS": OPTION_DEFAULTS, "DEFAULT_HORIZONS": horizons}
    return "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in exports.items()).encode()


def _walk(folder: Traversable, prefix: PurePosixPath) -> Iterator[tuple[PurePosixPath, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, prefix / entry.name)
        else:
            yield prefix / entry.name, entry


def _handler(body: bytes, media_type: str) -> Handler:
    etag = hashlib.sha256(body).hexdigest()[:16]
    headers = {**HEADERS, "ETag": f'"{etag}"'}

    async def handle(request: web.Request) -> web.Response:
        if any(tag.value == etag for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type=media_type, charset="utf-8", headers=headers)

    return handle
