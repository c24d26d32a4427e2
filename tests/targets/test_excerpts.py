import gzip
import zlib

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


async def test_what_has_arrived_of_a_failed_answer_is_kept_and_nothing_of_a_delivery(listen, sender):
    stalling = await listen(b"HTTP/1.1 400 Bad\r\nContent-Length: 999\r\n\r\nno card")
    failed = await sender.send(delivery(stalling.url))
    assert (failed.result, failed.response, "no card" in repr(failed)) == ("rejected", "no card", False)
    accepting = await listen(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nhush")
    assert (await sender.send(delivery(accepting.url))).response is None
