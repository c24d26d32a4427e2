"""The client of the public API. It raises a problem response as one of our errors."""

import re
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from scheduler.cli.client.address import Address
from scheduler.cli.client.exits import Denied, InputRefused
from schemas.api.problem_types import problem_type
from schemas.errors import Conflict, DuecourseError, NotFound, PreconditionFailed, Unavailable
from schemas.json_text import MalformedJson, dump_json, load_json

TIMEOUT_S = 90.0
TRIES = 3
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_ERRORS: dict[int, type[DuecourseError]] = {
    401: Denied,
    403: Denied,
    404: NotFound,
    409: Conflict,
    412: PreconditionFailed,
    **dict.fromkeys((408, 429, 502, 503, 504), Unavailable),
}


class ApiResponse(NamedTuple):
    status: int
    body: Any
    etag: str | None


def _was_not_started(reply: ApiResponse) -> bool:
    """Tell whether the API was too busy to begin the request, so that even a write is safe to send again."""
    kind = reply.body.get("type") if isinstance(reply.body, dict) else None
    return reply.status == 429 or kind == problem_type("overloaded")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, because urllib would send the token to wherever one points."""

    def redirect_request(self, *_args: Any, **_kwargs: Any) -> None:
        return None


class Api:
    def __init__(self, address: Address, timeout_s: float = TIMEOUT_S) -> None:
        self.address = address
        self._timeout_s = timeout_s
        proxies: dict[str, str] | None = {} if _LOOPBACK.fullmatch(urlsplit(address.url).hostname or "") else None
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), _NoRedirects)

    def get(self, path: str, **query: Any) -> Any:
        return self.send("GET", path, query=query).body

    def post(self, path: str, body: Any = None) -> Any:
        return self.send("POST", path, body or {}).body

    def post_once(self, path: str, body: Any, key: str | None) -> Any:
        """POST with an `Idempotency-Key`, which makes the request safe to send again."""
        return self.send("POST", path, body, headers={"Idempotency-Key": key or str(uuid.uuid4())}).body

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str | None] | None = None,
    ) -> ApiResponse:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        url = self.address.url + path + ("?" + urlencode(given, doseq=True, errors="replace") if given else "")
        fields = {"Authorization": f"Bearer {self.address.token}", "Content-Type": "application/json"}
        fields |= {name: value for name, value in (headers or {}).items() if value}
        request = urllib.request.Request(url, None if body is None else dump_json(body), fields, method=method)
        repeatable = method == "GET" or "Idempotency-Key" in fields
        reply = self._exchange(request)
        for _ in range(TRIES - 1):
            if _was_not_started(reply) or (repeatable and reply.status in (502, 503, 504)):
                time.sleep(1)
                reply = self._exchange(request)
        if reply.status >= 300 or (reply.status != 204 and not isinstance(reply.body, dict)):
            raise self._failure(reply)
        return reply

    def _exchange(self, request: urllib.request.Request) -> ApiResponse:
        try:
            try:
                response = self._opener.open(request, timeout=self._timeout_s)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                raw = response.read()
        except (OSError, HTTPException, UnicodeError) as error:
            raise self._unreachable(error) from None
        try:
            body = load_json(raw)
        except MalformedJson:
            body = None
        return ApiResponse(response.status, body, response.headers.get("ETag"))

    def _unreachable(self, error: Exception) -> Unavailable:
        reason = getattr(error, "reason", error)
        cause = getattr(reason, "strerror", None) or str(reason).strip() or type(reason).__name__
        stack_file = self.address.stack_file
        advice = f"{stack_file} names it: is `duecourse dev` running?" if stack_file else "Check DUECOURSE_URL or --url"
        return Unavailable(f"cannot reach the API at {self.address.url}: {cause}. {advice}")

    def _failure(self, reply: ApiResponse) -> DuecourseError:
        detail = reply.body.get("detail") if isinstance(reply.body, dict) else None
        if not isinstance(detail, str):
            what = "a redirect, which is not followed" if 300 <= reply.status < 400 else "not as Duecourse's API does"
            return Unavailable(f"{self.address.url} answered {reply.status}, {what}. Check DUECOURSE_URL or --url")
        if reply.status in (400, 413, 422):
            return InputRefused(detail, [(fault["field"], fault["detail"]) for fault in reply.body.get("errors", [])])
        if reply.status == 401 and self.address.token.startswith("dcs_"):
            detail += " with `duecourse login`"
        elif reply.status == 401 and self.address.token:
            detail += ". Check DUECOURSE_TOKEN or --token"
        return _ERRORS.get(reply.status, DuecourseError)(detail)
