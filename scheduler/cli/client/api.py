"""Requests to the public API, with its problems raised as our errors."""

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
from scheduler.cli.client.exits import Denied, Refused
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


class Answer(NamedTuple):
    status: int
    body: Any
    etag: str | None


def _was_turned_away(answer: Answer) -> bool:
    """Tell whether the API was too busy to begin the request, so that even a write is safe to send again."""
    kind = answer.body.get("type") if isinstance(answer.body, dict) else None
    return answer.status == 429 or kind == problem_type("overloaded")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would carry the token to wherever a redirect points."""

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
        """For the routes that honour `Idempotency-Key`, which makes them safe to try again."""
        return self.send("POST", path, body, headers={"Idempotency-Key": key or str(uuid.uuid4())}).body

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str | None] | None = None,
    ) -> Answer:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        url = self.address.url + path + ("?" + urlencode(given, doseq=True, errors="replace") if given else "")
        fields = {"Authorization": f"Bearer {self.address.token}", "Content-Type": "application/json"}
        fields |= {name: value for name, value in (headers or {}).items() if value}
        request = urllib.request.Request(url, None if body is None else dump_json(body), fields, method=method)
        repeatable = method == "GET" or "Idempotency-Key" in fields
        answer = self._exchange(request)
        for _ in range(TRIES - 1):
            if _was_turned_away(answer) or (repeatable and answer.status in (502, 503, 504)):
                time.sleep(1)
                answer = self._exchange(request)
        if answer.status >= 300 or (answer.status != 204 and not isinstance(answer.body, dict)):
            raise self._failure(answer)
        return answer

    def _exchange(self, request: urllib.request.Request) -> Answer:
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
        return Answer(response.status, body, response.headers.get("ETag"))

    def _unreachable(self, error: Exception) -> Unavailable:
        reason = getattr(error, "reason", error)
        cause = getattr(reason, "strerror", None) or str(reason).strip() or type(reason).__name__
        stack_file = self.address.stack_file
        advice = f"{stack_file} names it: is `duecourse dev` running?" if stack_file else "Check DUECOURSE_URL or --url"
        return Unavailable(f"cannot reach the API at {self.address.url}: {cause}. {advice}")

    def _failure(self, answer: Answer) -> DuecourseError:
        detail = answer.body.get("detail") if isinstance(answer.body, dict) else None
        if not isinstance(detail, str):
            what = "a redirect, which is not followed" if 300 <= answer.status < 400 else "not as Duecourse's API does"
            return Unavailable(f"{self.address.url} answered {answer.status}, {what}. Check DUECOURSE_URL or --url")
        if answer.status in (400, 413, 422):
            return Refused(detail, [(fault["field"], fault["detail"]) for fault in answer.body.get("errors", [])])
        if answer.status == 401:
            detail += ". Check DUECOURSE_TOKEN or --token"
        return _ERRORS.get(answer.status, DuecourseError)(detail)
