"""The start of a failed answer, as text that is safe to keep and to show."""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from urllib.parse import quote

import orjson
import webencodings

from schemas.base64_text import decode_base64

MAX_EXCERPT_BYTES = 1024
# More is searched than is kept, so that a secret that begins inside the excerpt is found whole.
_SEARCHED_BYTES = 32 * 1024
REDACTED = "[redacted]"

_SHORTEST_SECRET = 6  # a header such as `X-Version: 2` must not blank every 2
_SHORTEST_PIECE = 12  # of a longer secret, whose echo may be cut short or escaped in any way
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
    parts = {part for secret in secrets for part in _parts(secret) if len(part) >= _SHORTEST_SECRET}
    for secret in sorted(_spellings(parts), key=len, reverse=True):
        text = text.replace(secret, "\0")  # which, unlike the word, no later secret can match
    text = _without_pieces(text[: 2 * MAX_EXCERPT_BYTES], parts).replace("\0", REDACTED).replace("\r\n", "\n")
    text = _UNPRINTABLE.sub("\ufffd", text)
    return text.encode()[:MAX_EXCERPT_BYTES].decode(errors="ignore").strip() or None


def _parts(secret: str) -> list[str]:
    """Return the secret as it is, without a scheme such as `Bearer`, and the password that `Basic` encodes."""
    scheme, _, rest = secret.partition(" ")
    parts = [secret, rest]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            parts += decode_base64(rest).decode().split(":", 1)  # Some APIs take their key as the user's name.
    return parts


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Return each secret as it is, and as JSON and URLs escape it."""
    found = set()
    for secret in secrets:
        in_json = orjson.dumps(secret).decode()[1:-1]
        found |= {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}
    return found


def _without_pieces(text: str, secrets: Iterable[str]) -> str:
    """Return the text with a NUL for each long stretch that is also in a secret."""
    known = {piece for secret in secrets for piece in _pieces(secret)}
    starts = (start for start, piece in enumerate(_pieces(text)) if piece in known) if known else ()
    hidden = {index for start in starts for index in range(start, start + _SHORTEST_PIECE)}
    if not hidden:
        return text
    stretches = groupby(range(len(text)), hidden.__contains__)
    return "".join("\0" if is_hidden else "".join(text[index] for index in some) for is_hidden, some in stretches)


def _pieces(text: str) -> Iterable[str]:
    return (text[start : start + _SHORTEST_PIECE] for start in range(len(text) - _SHORTEST_PIECE + 1))
