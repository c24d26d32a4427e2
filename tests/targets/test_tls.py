import asyncio
import socket
import ssl
import textwrap
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from scheduler.targets.credentials import Credentials, OAuthClient
from scheduler.targets.pem import checked_tls
from schemas.errors import InvalidInput
from tests.support.identity import CLIENT_ID, CLIENT_SECRET, PrivateCa, ProtectedApi, protected_api
from tests.targets.deliveries import delivery

CA = PrivateCa()
TLS = CA.tls()


def checked(ca=None, client_cert=None, client_key=None):
    return checked_tls(ca, client_cert, client_key, datetime.now(UTC))


def call(api, target="t", auth=None, **tls):
    settings = replace(checked(**tls), origins=(api.url,))
    return delivery(f"{api.url}/hook", credentials=Credentials("acme", target, 1, auth, settings))


def with_passphrase(key_format):
    key = serialization.load_pem_private_key(TLS["client_key"].encode(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, key_format, serialization.BestAvailableEncryption(b"x")
    ).decode()


@pytest.mark.parametrize(
    "saved",
    [
        lambda pem: "\ufeff" + pem.replace("\n", "\r\n"),
        lambda pem: pem.replace("\n", " "),
        lambda pem: pem.replace("\n", "\\n"),
        lambda pem: textwrap.indent(pem, "\t  ").rstrip(),
        lambda pem: f"Bag Attributes\n    friendlyName: Müller\nsubject=CN = x\n{pem}\n# end\n",
        lambda pem: f"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{pem}",
    ],
)
def test_pem_as_people_save_it_gives_the_same_settings(saved):
    assert checked(**{field: saved(pem) for field, pem in TLS.items()}) == checked(**TLS)


def test_one_file_may_hold_the_key_and_the_chain_in_any_order():
    together = checked(client_cert=TLS["client_key"] + CA.pem + TLS["client_cert"])
    assert (together.client_cert, together.client_key) == (TLS["client_cert"] + CA.pem, TLS["client_key"])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"ca": "/etc/ca.pem"}, "tls.ca: must be PEM text"),
        ({"ca": ""}, "tls.ca: must be PEM text"),
        ({"ca": CA.pem + CA.pem[:200]}, "tls.ca: is cut off"),
        ({"ca": CA.pem.replace("MII", "AAA", 1)}, "tls.ca: has a damaged certificate"),
        ({"ca": CA.pem * 51}, "tls.ca: must have at most 50"),
        ({"client_cert": None}, "tls.client_cert: is required"),
        ({"client_cert": TLS["client_key"]}, "tls.client_cert: must be PEM text"),
        (CA.tls(not_after=datetime(2020, 1, 1)), "tls.client_cert: expired at 2020-01-01"),
        ({"client_key": None}, "tls.client_key: must be PEM text"),
        ({"client_key": CA.tls()["client_key"]}, "tls.client_key: is not the key of client_cert"),
        ({"client_key": CA.tls(key_type=trustme.KeyType.RSA)["client_key"]}, "tls.client_key: is not the key"),
        ({"client_key": TLS["client_key"].replace("\nM", "\n!", 1)}, "tls.client_key: is damaged"),
        ({"client_key": with_passphrase(serialization.PrivateFormat.PKCS8)}, "tls.client_key: has a passphrase"),
        ({"client_key": with_passphrase(serialization.PrivateFormat.TraditionalOpenSSL)}, "tls.client_key: has a pass"),
    ],
)
def test_bad_pem_names_its_field_and_cause(changes, fault):
    with pytest.raises(InvalidInput) as refused:
        checked(**TLS | changes)
    assert str(refused.value).startswith(fault)


async def test_each_target_is_known_only_by_its_own_certificate_and_trusts_only_its_own_ca(sender):
    async with protected_api(CA.server_context(wants_certificate=False), open=True) as api:
        ann, bob = call(api, "a", **CA.tls("ann")), call(api, "b", **CA.tls("bob"))
        for request in (ann, bob, call(api, "c", ca=CA.pem), ann):
            assert (await sender.send(request)).result == "delivered"
        assert [each.client for each in api.calls] == ["ann", "bob", None, "ann"]
        for request in (delivery(api.url), call(api, "d", ca=PrivateCa().pem)):
            assert "certificate is not trusted" in (await sender.send(request)).error
        by_another_name = replace(ann, endpoint=api.url.replace("127.0.0.1", "localhost"))
        assert "mismatch" in (await sender.send(by_another_name)).error


async def test_the_certificate_serves_the_token_url_and_the_challenge(sender):
    async with protected_api(CA.server_context()) as api:
        request = call(api, auth=OAuthClient(f"{api.url}/token", CLIENT_ID, CLIENT_SECRET), **TLS)
        assert (await sender.send(request)).result == "delivered"
        assert "HMAC" in await sender.verify(request, "challenge")
        assert ({each.client for each in api.token_calls + api.calls}, api.refused) == ({"client"}, 0)
        assert (await sender.send(call(api, ca=CA.pem))).result in ("tls_error", "connection_error")


async def test_a_server_that_misses_the_client_certificate_gives_a_tls_error(sender):
    def refuse(listener):
        with CA.server_context().wrap_socket(listener.accept()[0], True, do_handshake_on_connect=False) as connection:
            with pytest.raises(ssl.SSLError):
                connection.do_handshake()
            while socket.socket.recv(connection, 4096):  # closing first could reset the connection before the alert
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        request = call(ProtectedApi(f"https://127.0.0.1:{listener.getsockname()[1]}"), ca=CA.pem)
        result, _ = await asyncio.gather(sender.send(request), asyncio.to_thread(refuse, listener))
    assert (result.result, result.error.endswith("certificate required")) == ("tls_error", True)
