import asyncio
from dataclasses import replace
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from scheduler.targets.credentials import Credentials, OAuthClient
from scheduler.targets.http_sender import HttpSender
from scheduler.targets.oauth import IssuedToken, NoToken
from scheduler.targets.sender import SendResult
from scheduler.targets.token_cache import CachedToken
from tests.support.identity import CLIENT_ID, CLIENT_SECRET, protected_api
from tests.targets.deliveries import delivery


@pytest.fixture
async def api():
    async with protected_api() as started:
        yield started


def call(api, *, tenant="acme", revision=1, timeout_s=30, **changes):
    client = replace(OAuthClient(f"{api.url}/token", CLIENT_ID, CLIENT_SECRET), **changes)
    return delivery(f"{api.url}/hook", timeout_s=timeout_s, credentials=Credentials(tenant, "t", revision, client))


async def test_attempts_share_one_token_but_tenants_and_revisions_do_not(api, sender):
    results = await asyncio.gather(*(sender.send(call(api, scope="a b", audience="crm")) for _ in range(20)))
    assert ({each.result for each in results}, api.issued) == ({"delivered"}, 1)
    [asked] = api.token_calls
    assert parse_qs(asked.body.decode()) == {
        "grant_type": ["client_credentials"],
        "scope": ["a b"],
        "audience": ["crm"],
    }
    assert "webhook-signature" not in asked.headers
    for other in (call(api), call(api), call(api, tenant="other"), call(api, revision=2)):
        await sender.send(other)
    assert api.issued == 4


@pytest.mark.parametrize(("way", "tries"), [("basic", 1), ("form", 2), ("unescaped_basic", 3)])
async def test_the_way_of_authenticating_that_the_server_wants_is_found_and_remembered(api, sender, way, tries):
    api.client_auth = way
    assert ((await sender.send(call(api))).result, len(api.token_calls)) == ("delivered", tries)
    api.tokens.clear()
    assert ((await sender.send(call(api))).result, len(api.token_calls)) == ("delivered", tries + 1)


async def test_a_401_renews_the_token_once_for_all_who_got_it(api, sender):
    await sender.send(call(api))
    api.tokens.clear()
    results = await asyncio.gather(*(sender.send(call(api)) for _ in range(10)))
    assert ({each.result for each in results}, api.issued) == ({"delivered"}, 2)


async def test_a_second_401_is_the_answer_and_its_echo_of_the_token_is_blanked(api, sender):
    api.token_script = [web.json_response({"access_token": f"unknown-{n}"}) for n in range(3)]
    result = await sender.send(call(api))
    assert (result.result, result.http_status, result.response) == ("rejected", 401, "[redacted] is not valid")
    assert (len(api.calls), len(api.token_calls)) == (2, 2)


@pytest.mark.parametrize("expires_in", [None, "3600", "3599.5", 3600.5, 0, -1, 10**30, "", "soon", [1]])
async def test_any_form_of_expires_in_gives_a_token_that_is_kept(api, sender, expires_in):
    api.open = True
    api.token_script = [web.json_response({"access_token": "a", "expires_in": expires_in, "error": None})]
    assert [(await sender.send(call(api))).result for _ in range(2)] == ["delivered"] * 2
    assert len(api.token_calls) == 1


async def test_the_refusal_that_says_most_is_the_one_shown(api, sender):
    codes = ("invalid_client", "invalid_scope", "invalid_client")
    api.token_script = [web.json_response({"error": code}, status=400) for code in codes]
    assert (await sender.send(call(api))).error.endswith("answered 400 (invalid_scope)")


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (500, "hush", "answered 500"),
        (302, "hush", "answered 302, and redirects are not followed"),
        (404, '{"error": "hush"}', "answered 404"),
        (200, "<html>hush", "not a token response"),
        (200, '["hush"]', "not a token response"),
        (200, '{"access_token": 7}', "not a token response"),
        (200, '{"access_token": "hush\\r\\nX-Admin: 1"}', "cannot be sent in a header"),
        (200, '{"access_token": "hüsh"}', "cannot be sent in a header"),
        pytest.param(200, "[" * 60_000, "not a token response", id="nested"),
        pytest.param(200, "hush" * 20_000, "over the limit", id="long"),
    ],
)
async def test_a_bad_token_answer_is_retried_later_and_none_of_it_is_shown(api, sender, status, body, error):
    api.token_script = [web.Response(status=status, text=body, headers={"Location": "/token"})]
    result = await sender.send(call(api))
    assert (result.result, result.http_status, result.response) == ("http_error", None, None)
    assert result.error.endswith(error) and "sh" not in result.error
    assert (result.slowdown_cause, 0 < result.slowdown_s <= 1) == ("no_token", True)
    assert (len(api.token_calls), api.calls) == (1, [])


async def test_a_wrong_secret_and_a_silent_token_endpoint_are_named(api, sender):
    wrong = await sender.send(call(api, client_secret="wrong"))
    assert wrong.error == "no OAuth token: the token endpoint answered 401 (invalid_client)"
    api.token_delay_s = 60
    silent = await sender.send(call(api, timeout_s=0.2))
    assert (silent.result, silent.error.startswith("no OAuth token")) == ("timeout", True)


async def test_the_token_url_passes_the_address_check(api):
    guarded = HttpSender([])
    result = await guarded.send(call(api))
    await guarded.close()
    assert (result.result, result.disallowed, result.slowdown_s) == ("refused_address", ("127.0.0.1",), 0)
    assert ("the token endpoint's address" in result.error, api.token_calls) == (True, [])


class Issuer:
    def __init__(self):
        self.now, self.asked_at, self.failure = 0, [], None
        self.cached = CachedToken(lambda: self.now)

    async def fetch(self, way):
        self.asked_at.append(self.now)
        if self.failure:
            raise NoToken(self.failure)
        return IssuedToken(f"from {self.now}", 600, way)

    async def token_at(self, now):
        self.now = now
        try:
            return await self.cached.get(self.fetch)
        except NoToken as error:
            return error.result.slowdown_s


async def test_a_token_is_renewed_before_it_expires_and_serves_until_then_if_that_fails():
    issuer = Issuer()
    assert [await issuer.token_at(now) for now in (0, 539, 540)] == ["from 0", "from 0", "from 540"]
    issuer.failure = SendResult("http_error")
    assert [await issuer.token_at(now) for now in (1080, 1129, 1131)] == ["from 540", "from 540", 4]


async def test_a_failing_token_endpoint_is_asked_ever_less_often_and_its_retry_after_is_obeyed():
    issuer = Issuer()
    issuer.failure = SendResult("http_error")
    for now in range(100):
        await issuer.token_at(now)
    assert issuer.asked_at == [0, 1, 3, 7, 15, 31, 61, 91]
    issuer.failure = SendResult("http_error", retry_after_s=200)
    assert await issuer.token_at(121) == 200
    issuer.failure = None
    assert [await issuer.token_at(now) for now in (320, 321)] == [1, "from 321"]
