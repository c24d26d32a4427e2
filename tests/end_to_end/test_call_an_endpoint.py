"""The commands of docs/call-an-endpoint.md, against an API that wants a client certificate and an expiring token."""

import asyncio
import re
import time

from tests.end_to_end.client import Client
from tests.localstack.test_manual import blocks, run
from tests.support.identity import CLIENT_SECRET, PrivateCa, protected_api
from tests.support.processes import CHECKOUT, TOKEN
from tests.support.waiting import eventually

PAGE = "docs/call-an-endpoint.md"


async def test_an_api_with_its_own_json_mutual_tls_and_an_expiring_token_is_called_as_the_page_shows(
    serve, settings, tmp_path
):
    url, ca = serve("api,worker", settings).url, PrivateCa()
    Client(url).call("PUT", "acme", {})
    variables = {"DUECOURSE_URL": url, "DUECOURSE_TOKEN": TOKEN, "DUECOURSE_TENANT": "acme"}
    files = dict(zip(("ca.pem", "client.pem", "client.key"), ca.tls().values(), strict=True))
    for name, text in (files | {"secret.txt": f"{CLIENT_SECRET}\n"}).items():
        (tmp_path / name).write_text(text)

    async with protected_api(ca.server_context(), expires_in=2) as api:
        script = "".join(blocks(PAGE)).replace("https://crm.example.com", api.url)
        await asyncio.to_thread(run, script.replace("crm.example.com", "127.0.0.1"), tmp_path, variables)
        await eventually(lambda: max(api.tokens.values()) < time.monotonic())
        await asyncio.to_thread(run, script.splitlines()[-1], tmp_path, variables)

    head, body = re.search(r"```http\n(.*?)\n\n(.*?)\n```", (CHECKOUT / PAGE).read_text(), re.DOTALL).groups()
    line, *headers = head.splitlines()
    assert api.issued >= 2 and len(api.calls) - api.refused == 2
    for call in api.calls:
        assert (f"{call.method} {call.path} HTTP/1.1", call.body.decode(), call.client) == (line, body, "client")
        for name, value in (header.split(": ") for header in headers):
            assert re.fullmatch(re.escape(value).replace("…", ".+"), call.headers[name.lower()])
    assert [(each["state"], len(each["attempts"])) for each in Client(url).runs("acme", "renew-7")] == [
        ("succeeded", 1)
    ] * 2
