"""Tokens that a program got from the provider, and the cache of the provider's keys."""

import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from scheduler.settings import Settings
from scheduler.sign_in.errors import Refused
from scheduler.sign_in.provider import Provider
from schemas.errors import Unavailable
from tests.support.api import T, running_api
from tests.support.oidc import OidcProvider


async def test_a_token_must_have_the_providers_signature_issuer_audience_and_time(api, provider):
    good = provider.token("ann", "sre")
    assert (await api.using(good).get("/v1/overview")).status == 200
    claims, named = jwt.decode(good, options={"verify_signature": False}), {"kid": provider.key_id}
    public = provider.key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.PKCS1)
    refused = {
        jwt.encode(claims, None, "none", headers=named): "not signed with",
        jwt.encode(claims, public.hex(), "HS256", headers=named): "not signed with",
        jwt.encode(claims, rsa.generate_private_key(65537, 2048), "RS256", headers=named): "signature",
        provider.token("ann", "sre", iss="https://other.example"): "not known",
        provider.token("ann", "sre", aud="another-app"): "audience",
        provider.token("ann", "sre", aud=None): "aud",
        provider.token("ann", "sre", exp=int(time.time()) - 60): "expired",
        provider.token("ann", "sre", exp=None): "exp",
        provider.token("ann", "sre", exp=10**30): "neither",
        provider.token("ann", "sre", nbf=int(time.time()) + 600): "not yet valid",
        provider.token("ann", "sre", sub=None): "sub",
        provider.token("ann", "sre", events={}): "neither",
    }
    for token, why in refused.items():
        assert why in (await api.using(token).get("/v1/whoami")).refused(401)


async def test_an_email_maps_only_once_it_is_verified(api, provider):
    verified, unverified = (provider.token("a", email="a@acme.example", email_verified=each) for each in (True, False))
    assert (await api.using(verified).get(f"{T}/schedules")).status == 200
    assert (await api.using(unverified).get(f"{T}/schedules")).json["type"].endswith(":no_access")


async def test_other_audiences_replace_the_clients_own(database_url, provider):
    async with running_api(database_url, **provider.settings(oidc_audiences="api://due, other")) as api:
        assert (await api.using(provider.token("a", "sre", aud=["x", "api://due"])).get("/v1/whoami")).status == 200
        assert (await api.using(provider.token("a", "sre")).get("/v1/whoami")).status == 401


async def test_keys_are_rotated_sought_at_a_bounded_rate_and_kept_through_an_outage(oidc_package):
    now = 0

    def rotate():
        provider.stop()
        provider.new_key()
        return provider.start().token("ann")

    with OidcProvider(oidc_package) as provider:
        client = Provider(Settings(**provider.settings()).sign_in(), lambda: now)
        first = provider.token("ann")
        await client.check_bearer(first)
        second = rotate()
        await client.check_bearer(second)
        third = rotate()
        for withdrawn_or_too_soon in (first, third):
            with pytest.raises(Refused):
                await client.check_bearer(withdrawn_or_too_soon)
        now += 10
        await client.check_bearer(third)

        provider.stop()
        now += 3599
        await client.check_bearer(third)
        with pytest.raises(Unavailable):
            await client.check_bearer(first)
        now += 1
        with pytest.raises(Unavailable):
            await client.check_bearer(third)
        provider.start()
        now += 5
        await client.check_bearer(third)


async def test_the_installations_audit_names_the_operator_who_held_dispatch(api, provider):
    await api.using(provider.token("olga", "sre")).post("/v1/dispatch/hold")
    entry = (await api.get("/v1/installation"))["audit"][0]
    assert (entry["action"], entry["actor_name"]) == ("dispatch.hold", "olga@example.com")


async def test_a_person_has_one_rate_limit_however_many_tokens_they_get(database_url, provider):
    async with running_api(database_url, **provider.settings(api_rate_limit=1)) as api:
        tokens = [provider.token("ann", "sre", jti=str(n)) for n in range(10)]
        replies = await asyncio.gather(*(api.using(token).get("/v1/whoami") for token in tokens))
        assert {reply.status for reply in replies} == {200, 429}
        assert (await api.using(provider.token("bob", "sre")).get("/v1/whoami")).status == 200
