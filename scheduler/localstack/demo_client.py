"""Requests to a Duecourse on this machine or its container network, which never go through a proxy."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from scheduler.localstack.errors import LocalStackError
from schemas.errors import NotFound, Unavailable

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_ready(url: str) -> bool:
    try:
        with _direct.open(f"{url}/readyz", timeout=5):
            return True
    except (OSError, HTTPException):
        return False


@dataclass(frozen=True)
class DemoClient:
    url: str
    token: str

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with _direct.open(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as refusal:
            kind = NotFound if refusal.code == HTTPStatus.NOT_FOUND else LocalStackError
            raise kind(f"{method} {path} was answered with {refusal.code}: {_detail(refusal)}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"the API at {self.url} does not answer: {getattr(error, 'reason', error)}") from None


def _detail(refusal: urllib.error.HTTPError) -> str:
    try:
        with refusal:
            return str(json.load(refusal)["detail"])
    except (ValueError, KeyError, TypeError):
        return refusal.reason
