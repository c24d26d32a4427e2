"""The API in this process, on a real database. Every answer is checked against the OpenAPI document.

from tests.support.api import api, clock   # fixtures: the tenant `acme` exists, and the clock stands at START

async with running_api(database_url) as api:   # or by hand, on the database's own clock
    reply = await api.put("/v1/tenants/acme", {})
"""

import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partialmethod
from typing import Any

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from jsonschema import Draft202012Validator

from scheduler.api.app import add_api
from scheduler.api.context import LOCK_WAIT_S, POOL_SIZE
from scheduler.api.openapi import openapi_document
from scheduler.api.routes import ROUTES
from scheduler.key_ring import KeyRing
from scheduler.operations.transactions import Resources
from scheduler.settings import Settings
from scheduler.storage.database import Database, DatabaseClock
from tests.support.world import fetch_dicts

OPERATOR_TOKEN = "the-operators-token-in-tests"
SECRET_KEY = "a-secret-key-for-tests-only-0123456789"
START = datetime(2027, 1, 5, 8, 30, tzinfo=UTC)
T = "/v1/tenants/acme"


@dataclass
class SteppedClock:
    moment: datetime = START

    async def now(self, conn):
        return self.moment

    def advance(self, **duration):
        self.moment += timedelta(**duration)


@dataclass
class Reply:
    status: int
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text) if self.text else None

    def __getitem__(self, field):
        assert self.status < 300, self.text
        return self.json[field]

    def refused(self, status):
        """The problem's detail."""
        assert self.status == status, self.text
        return self.json["detail"]


@dataclass
class Api:
    client: TestClient
    resources: Resources
    token: str | None = OPERATOR_TOKEN

    @property
    def url(self):
        return str(self.client.make_url(""))

    def using(self, token):
        return replace(self, token=token)

    async def request(self, method, path, body=None, *, headers=None, **query):
        """A body of bytes is sent as it is."""
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = self.client.request(method, path, data=data, headers=authorization | (headers or {}), params=query)
        async with sent as response:
            reply = Reply(response.status, response.headers, await response.text())
        _check_against_document(method, path.partition("?")[0], reply)
        return reply

    get = partialmethod(request, "GET")
    put = partialmethod(request, "PUT")
    post = partialmethod(request, "POST")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")

    async def items(self, path, **query):
        """Of all pages."""
        page = await self.get(path, **query)
        found = page["items"]
        while page["next"]:
            page = await self.get(path, **query, cursor=page["next"])
            found += page["items"]
        return found

    async def sql(self, statement, *parameters):
        async with self.resources.database.connection() as conn:
            return await fetch_dicts(conn, statement, parameters or None)


@cache
def document():
    return openapi_document(ROUTES)


def _check_against_document(method, path, reply):
    assert reply.status != 500, reply.text
    for template, operations in document()["paths"].items():
        if method.lower() in operations and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path):
            response = operations[method.lower()]["responses"][str(reply.status)]
            if "$ref" in response:
                response = document()["components"]["responses"][str(reply.status)]
            for header in ("ETag", "Retry-After", "WWW-Authenticate", "Idempotent-Replayed"):
                assert header not in reply.headers or header in response["headers"], f"{header} is not declared"
            if reply.status >= 400:
                assert f"`{reply.json['type']}`" in response["description"], f"{reply.json['type']} is not declared"
            if "text/csv" in response.get("content", ()):
                assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
            elif "content" in response:
                schema = response["content"][reply.headers["Content-Type"]]["schema"]
                Draft202012Validator({**schema, "components": document()["components"]}).validate(reply.json)


@asynccontextmanager
async def running_api(database_url, clock=None, **settings):
    """Gives an `Api` with the operator's token. Targets may use only loopback."""
    defaults = {"token": OPERATOR_TOKEN, "secret_keys": SECRET_KEY, "egress_allow": "127.0.0.1/32"}
    chosen = Settings(database_url=database_url, **(defaults | settings))
    async with Database(database_url, "api", POOL_SIZE, LOCK_WAIT_S) as database:
        history = timedelta(days=chosen.history_days)
        resources = Resources(database, KeyRing(chosen.key_ring()), history, clock or DatabaseClock())
        app = web.Application()
        add_api(app, chosen, resources)
        async with TestClient(TestServer(app)) as client:
            yield Api(client, resources, chosen.operator_token())


@pytest.fixture
def clock():
    return SteppedClock()


@pytest.fixture
async def api(database_url, clock):
    async with running_api(database_url, clock) as started:
        assert (await started.put(T, {})).status == 201
        yield started
