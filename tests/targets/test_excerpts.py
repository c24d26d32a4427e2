import gzip
import zlib
from base64 import b64encode
from dataclasses import replace

import pytest

from scheduler.targets.excerpts import excerpt_of
from tests.targets.deliveries import delivery


@pytest.mark.parametrize(
    ("body", "content_type", "encoding", "kept"),
    [
        (b"", None, None, None),
        (b"no\r\n\tcard\n", None, None, "no\n\tcard"),
        (b"a\0b\x1b[2J\xff", None, None, "a\ufffdb\ufffd[2J\ufffd"),
        (("x" * 1023 + "é").encode(), None, None, "x" * 1023),
        ("Müller".encode("latin-1"), 'text/plain; Charset="ISO-8859-1"', None, "Müller"),
        ("Müller".encode("utf-16"), "text/plain; charset=\udcff", None, "Müller"),
        (gzip.compress(b"y" * 10**7), None, "gzip", "y" * 1024),
        (zlib.compress(b"no card"), None, "deflate", "no card"),
        (b"\x0b\x01\x80", None, "br", "[compressed in a way that cannot be read]"),
        (b"2 ab/cd+ef ab\\/cd+ef ab%2Fcd%2Bef", None, None, "2 [redacted] [redacted] [redacted]"),
        (b"x" * 1020 + b"ab/cd+ef", None, None, "x" * 1020 + "[red"),
    ],
    ids=range(11),
)
def test_an_excerpt_is_a_kilobyte_of_plain_text_without_secrets(body, content_type, encoding, kept):
    assert excerpt_of(body, content_type, encoding, ["2", "Token ab/cd+ef"]) == kept


@pytest.mark.parametrize(
    ("secret", "echo", "kept"),
    [
        ("Bearer eyJhbGciOiJIUzI1NiJ9.c2VjcmV0", "token=eyJhbGciOiJIUzI1...", "token=[redacted]..."),
        ("c2VjcmV0LXRva2VuMQ==", '"c2VjcmV0LXRva2VuMQ\\u003d\\u003d"', '"[redacted]\\u003d\\u003d"'),
        ("first-half-of-it&second-half-of-it", "first-half-of-it&amp;second-half-of-it", "[redacted]amp;[redacted]"),
        ("theme=dark; session=0123456789abcdef", "no session 0123456789abcdef", "no session [redacted]"),
        ("Basic " + b64encode(b"ann:hunter2").decode(), "wrong password hunter2", "wrong password [redacted]"),
        ("Basic not base64", "nothing", "nothing"),
        ("application/json", "application error", "application error"),
    ],
)
def test_a_secret_is_blanked_when_its_echo_is_cut_short_escaped_or_decoded(secret, echo, kept):
    assert excerpt_of(echo.encode(), None, None, [secret]) == kept


async def test_what_has_arrived_of_a_failed_answer_is_kept_and_nothing_of_a_delivery(listen, sender):
    stalling = await listen(b"HTTP/1.1 400 Bad\r\nContent-Length: 999\r\n\r\nno card")
    failed = await sender.send(delivery(stalling.url))
    assert (failed.result, failed.response, "no card" in repr(failed)) == ("rejected", "no card", False)
    accepting = await listen(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nhush")
    assert (await sender.send(delivery(accepting.url))).response is None


async def test_an_echo_of_the_envelope_does_not_show_its_report_token(listen, sender):
    echoing = await listen(b"HTTP/1.1 400 Bad\r\nContent-Length: 16\r\n\r\nbad report-token")
    assert (await sender.send(replace(delivery(echoing.url), report_token="report-token"))).response == "bad [redacted]"
