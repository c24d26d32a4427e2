"""The start of a failed answer, as text that is safe to keep and to show."""

import re
import zlib
from collections.abc import Iterable
from urllib.parse import quote

import orjson
import webencodings

MAX_EXCERPT_BYTES = 1024
# More is searched than is kept, so that a secret that begins inside the excerpt is found whole.
_SEARCHED_BYTES = 32 * 1024
REDACTED = "[redacted]"

_SHORTEST_SECRET = 6  # a header such as `X-Version: 2` must not blank every 2
_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
# aiohttp's `charset` uses the email parser, for which an endpoint could make a header very costly.
_CHARSET = re.compile(r'charset="?([\w:.-]{1,40})', re.ASCII | re.IGNORECASE)
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# Controls other than the tab and the line feed, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def excerpt_of(
    body: bytes, content_type: str | None, content_encoding: str | None, secrets: Iterable[str]
) -> str | None:
    """Return at most a kilobyte of the body, with the secrets that it echoes blanked. None if it is empty."""
    if body and (content_encoding or "").lower() in _COMPRESSIONS:
        try:
            body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, _SEARCHED_BYTES)
        except zlib.error:
            return "[compressed in a way that cannot be read]"
    charset = _CHARSET.search(content_type or "")
    encoding = webencodings.lookup(charset[1]) if charset else None
    text, _ = webencodings.decode(body[:_SEARCHED_BYTES], encoding or "utf-8")
    text = text.replace("\0", "\ufffd")
    for secret in sorted(_spellings(secrets), key=len, reverse=True):
        text = text.replace(secret, "\0")  # which, unlike the word, no later secret can match
    text = text[: 2 * MAX_EXCERPT_BYTES].replace("\0", REDACTED).replace("\r\n", "\n")
    text = _UNPRINTABLE.sub("\ufffd", text)
    return text.encode()[:MAX_EXCERPT_BYTES].decode(errors="ignore").strip() or None


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Return each secret as it is, without a scheme such as `Bearer`, and as JSON and URLs escape it."""
    found = set()
    for secret in secrets:
        for part in {secret, secret.partition(" ")[2]}:
            if len(part) >= _SHORTEST_SECRET:
                in_json = orjson.dumps(part).decode()[1:-1]
                found |= {part, in_json, in_json.replace("/", "\\/"), quote(part, safe="")}
    return found
