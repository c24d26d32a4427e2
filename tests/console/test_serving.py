"""How the console's files are served."""

import re
from importlib.resources import files
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from scheduler.api.console import add_console

FOLDER = Path(str(files("scheduler") / "console"))


@pytest.fixture
async def client():
    app = web.Application()
    add_console(app)
    async with TestClient(TestServer(app)) as started:
        yield started


async def test_every_file_is_served_under_a_policy_that_allows_nothing_inline_or_foreign(client):
    for file in filter(Path.is_file, FOLDER.rglob("*.*")):
        response = await client.get("/" if file.name == "index.html" else f"/console/{file.relative_to(FOLDER)}")
        assert await response.read() == file.read_bytes()
        policy = response.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|https?:|data:", policy)


async def test_a_browser_keeps_a_file_only_while_it_is_current(client):
    first = await client.get("/console/main.js")
    assert (first.content_type, first.headers["Cache-Control"]) == ("text/javascript", "no-cache")
    assert (await client.get("/console/main.js", headers={"If-None-Match": first.headers["ETag"]})).status == 304
    assert (await client.get("/console/main.js", headers={"If-None-Match": '"older"'})).status == 200


@pytest.mark.parametrize("path", ["/console/", "/console/absent.js", "/console/..%2Fsettings.py"])
async def test_nothing_but_the_consoles_files_is_served(client, path):
    assert (await client.get(path)).status == 404
