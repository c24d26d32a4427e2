"""A schedule's `delivery.path`: which paths are allowed, and how one is appended to its target's URL.

A path is sent as it is written. Servers and proxies decode it a different number of times, so it is allowed only if
none of those readings could leave the target's path. No message here repeats a path, because it may be a secret.
"""

import re
import string
import unicodedata
from urllib.parse import quote, unquote, unquote_plus

from yarl import URL

from schemas.errors import InvalidInput

_FIELD = "delivery.path"
_MOST_DECODINGS = 4
_METHOD_OVERRIDE = "_method"

_START = re.compile(r"[/?]|\w[^/?:@]*(?:[/?]|$)")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\]|%[uU][0-9A-Fa-f]{4}")
# Some servers end a segment at any of these characters, and some ignore its spaces.
_DOT_SEGMENT = re.compile(r"(?:^|/)[ +]*\.[. +]*(?:[/;?#]|$)")


def check_path(written: str, target_url: str) -> None:
    """Raise `InvalidInput` unless this path, with any query, stays below the URL and leaves its parameters alone."""
    if not written.isprintable() or any(character in written for character in " \\#;"):
        raise InvalidInput(_FIELD, "must not contain control characters, or \\, #, ; or a space unless percent-encoded")
    if not _START.match(written):
        raise InvalidInput(_FIELD, "must be a path such as /customers/7, which is appended to the target's URL")
    if _BAD_ESCAPE.search(written):
        raise InvalidInput(_FIELD, "has a % that two hex digits do not follow; write a percent sign as %25")
    path, _, query = written.partition("?")
    _check_every_reading(path)
    if query and _without_taken(query, _METHOD_OVERRIDE) != query:
        raise InvalidInput(_FIELD, f"must not have the parameter {_METHOD_OVERRIDE}: the target sets the method")
    if query and _without_taken(query, URL(target_url, encoded=True).raw_query_string) != query:
        raise InvalidInput(_FIELD, "must not have a query parameter that the target's URL has")


def append_path(url: URL, written: str) -> URL:
    """Return the target's URL with a checked path appended. Leave out a parameter that the URL has gained since."""
    path, _, query = escape_non_ascii(written).partition("?")
    own_query = url.raw_query_string
    return URL.build(
        scheme=url.scheme,
        authority=url.raw_authority,
        path=f"{url.raw_path.removesuffix('/')}/{path.removeprefix('/')}" if path else url.raw_path,
        query_string="&".join(filter(None, [own_query, _without_taken(query, own_query)])),
        encoded=True,
    )


def escape_non_ascii(text: str) -> str:
    return quote(text, safe=string.punctuation)


def _check_every_reading(path: str) -> None:
    if "//" in path:
        raise InvalidInput(_FIELD, "must not contain //")
    for _ in range(_MOST_DECODINGS):
        if _DOT_SEGMENT.search(path) or _UNSAFE.search(path) or path.startswith("//"):
            what = "a segment of dots, a backslash, a control character or a leading //"
            raise InvalidInput(_FIELD, f"could leave the target's path: it must not have {what}, even encoded")
        try:
            decoded = unicodedata.normalize("NFKC", unquote(path, errors="strict"))
        except UnicodeDecodeError:
            raise InvalidInput(_FIELD, "has percent-encoded bytes that are not UTF-8") from None
        if decoded == path:
            return
        path = decoded
    raise InvalidInput(_FIELD, "is encoded too many times over")


def _without_taken(query: str, own_query: str) -> str:
    """Return the query without the parameters that a server could read as one of `own_query`, or as part of one."""
    if not query or not own_query:
        return query
    own = {_name_as_read(parameter) for parameter in re.split("[&;]", own_query) if parameter}
    containers = {name.partition("[")[0] for name in own}

    def is_taken(name: str) -> bool:
        return name in own or name in containers or name.partition("[")[0] in own

    return "&".join(parameter for parameter in query.split("&") if not is_taken(_name_as_read(parameter)))


def _name_as_read(parameter: str) -> str:
    """Return a parameter's name as the most lenient servers read it: in any case, and with _ for a dot or a space."""
    name = unquote_plus(parameter.partition("=")[0]).partition("\0")[0]
    return name.strip().casefold().replace(".", "_").replace(" ", "_")
