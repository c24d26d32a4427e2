"""Pure functions: nothing here opens a socket."""

from ipaddress import ip_network

import pytest

from scheduler.targets.egress import may_dial
from scheduler.targets.http import check_headers, check_url
from scheduler.targets.queue import check_topic
from schemas.errors import InvalidInput
from schemas.kafka import Topics

NOT_PUBLIC = """
    0.0.0.0 127.0.0.1 127.255.0.9 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 100.127.255.255
    192.0.0.8 192.0.2.1 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fec0::1 fc00::1 fd12::1 ff02::1 ff0e::1 100::1 2001:db8::1
    ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b::7f00:1 64:ff9b:1::a00:1 2002:7f00:1::
    2001:0:4136:e378:8000:63bf:3fff:fdd2 2600::5efe:10.0.0.1 localhost 2130706433
"""
PUBLIC = "1.1.1.1 100.63.255.255 100.128.0.0 172.32.0.1 223.255.255.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101"


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_dial(address, [])


@pytest.mark.parametrize("address", PUBLIC.split())
def test_a_public_address_is_permitted(address):
    assert may_dial(address, [])


def test_the_operators_ranges_permit_exactly_what_they_name():
    allowed = [ip_network("10.1.0.0/16"), ip_network("fd00::/8")]
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "fd00::1", "10.2.0.1", "::1", "2002:a01:203::"]
    assert [may_dial(address, allowed) for address in addresses] == [True, True, True, False, False, False]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "HTTP://Example.com.:8080/a%20b?to=me@example.com",
        "https://bücher.example/größe",
        "http://my_service/hook",
        "http://127.0.0.1:9/",
        "http://[::1]:9/",
    ],
)
def test_an_ordinary_url_is_accepted(url):
    assert check_url(url) is None


@pytest.mark.parametrize(
    ("cause", "urls"),
    [
        ("http:// or https://", ["", "example.com/hook", "ftp://example.com", "file:///hook", "http:///hook"]),
        ("credentials", ["https://me:hunter2@example.com/", "https://hunter2@example.com", "https://@example.com"]),
        ("control", ["http://a/\r\nX: y", "http://a/\x00", "http://a/b c", "http://a\\@b/", "http://a/\ud800"]),
        ("port", ["http://a:0/", "http://a:65536/", "http://a:hunter2/", "http://[::1/"]),
        ("host", ["http://2130706433/", "http://0x7f.1/", "http://127.1/", "http://a..b/", f"http://{'a' * 64}.b/"]),
        ("2048", ["http://a/" + "x" * 2048]),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_not_repeated(cause, urls):
    for url in urls:
        with pytest.raises(InvalidInput, match=cause) as refusal:
            check_url(url)
        assert "hunter2" not in str(refusal.value)


def test_ordinary_headers_are_accepted():
    assert check_headers({"Authorization": "Bearer a.b", "User-Agent": "ours", "X-Empty": ""}) is None


@pytest.mark.parametrize(
    ("cause", "cases"),
    [
        ("printable", [{"X": f"hunter2{bad}"} for bad in ("\r\nY: z", "\n", "\x00", "\x7f", "\u2028", "é")]),
        ("a name must", [{name: "x"} for name in ("", "A B", "A:", "A\n", "x" * 129)]),
        ("reserved", [{name: "x"} for name in ("Host", "content-LENGTH", "Transfer-Encoding", "Webhook_Id")]),
        ("twice", [{"X-A": "1", "x-a": "2"}]),
        ("at most", [{"X": "x" * 4097}, {f"X{n}": "" for n in range(33)}, {f"X{n}": "x" * 4000 for n in range(5)}]),
    ],
)
def test_bad_headers_are_refused_with_their_cause_and_no_value(cause, cases):
    for headers in cases:
        with pytest.raises(InvalidInput, match=cause) as refusal:
            check_headers(headers)
        assert "hunter2" not in str(refusal.value)


def test_our_own_topics_kafkas_and_malformed_names_cannot_be_targets():
    topics = Topics(events="renamed")
    assert check_topic("acme.jobs_v2-x", topics) is None
    for name in ("renamed", "schedule-dlq", "platform-events", "__consumer_offsets", "", "..", "a b", "a\n", "x" * 250):
        with pytest.raises(InvalidInput):
            check_topic(name, topics)
