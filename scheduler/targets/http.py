"""The `http` kind: signed webhooks. No message here repeats a URL or a header's value: either may be a secret."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING

from yarl import URL

from scheduler.targets.delivery import Delivery
from scheduler.targets.egress import ranges_that_allow
from scheduler.targets.kind import Kind
from scheduler.targets.paths import check_path
from scheduler.targets.sender import Sender
from schemas.errors import InvalidInput
from schemas.kafka import Topics

if TYPE_CHECKING:
    from scheduler.settings import Settings

MAX_URL_LENGTH = 2048
MAX_HEADERS = 32
MAX_HEADER_VALUE_LENGTH = 4096
MAX_HEADERS_LENGTH = 16 * 1024

_HOST_NAME = re.compile(r"(?=.{1,254}$)([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?")
_ENDS_IN_A_NUMBER = re.compile(r"(.*\.)?(\d+|0[xX][0-9A-Fa-f]*)\.?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")

_RESERVED_HEADERS = {
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_RESERVED_PREFIXES = ("webhook-", "proxy-")
# A target may set these, but a schedule may not: they are ours, or servers take them for another method, host or path.
_RESERVED_IN_A_SCHEDULE = re.compile(
    r"user-agent|forwarded|destination|http2-settings|x-host|x-forwarded-.*|x-rewrite-url"
    r"|x-(envoy-)?original-(url|uri|path|host|method)|(x-)?(http-)?(method|host)-override|x-http-method"
)


class HttpKind(Kind):
    name = "http"
    is_webhook = True
    gets_report_token = True
    allowlist_setting = "egress_allow"
    delivery_fields = ("path", "headers")

    def validate(self, endpoint: str, headers: Mapping[str, str], own_topics: Topics) -> None:
        check_url(endpoint)
        check_headers(headers)

    def check_delivery(self, delivery: Delivery, endpoint: str, own_headers: Collection[str]) -> None:
        super().check_delivery(delivery, endpoint, own_headers)
        if delivery.path is not None:
            check_path(delivery.path, endpoint)
        _check_header_list(_as_text(delivery), "delivery.headers")
        taken = {name_as_read(name) for name in own_headers}
        for name, value in delivery.headers:
            field = f"delivery.headers.{name}"
            if value is None:
                raise InvalidInput(field, "must not be null for an http target")
            if _RESERVED_IN_A_SCHEDULE.fullmatch(name_as_read(name)):
                raise InvalidInput(field, "is reserved")
            if name_as_read(name) in taken:
                raise InvalidInput(field, "is a header that the target sets")

    def public_endpoint(self, endpoint: str) -> str:
        return origin_of(endpoint)  # receivers often put a secret in the path or the query

    def entries_that_allow(self, disallowed: Collection[str], allowlist: Collection[str]) -> frozenset[str]:
        return ranges_that_allow(disallowed, allowlist)

    def new_sender(self, settings: "Settings") -> Sender:
        from scheduler.targets.http_sender import HttpSender

        return HttpSender(settings.egress_allow)


@lru_cache(maxsize=4096)
def origin_of(url: str) -> str:
    """Return the scheme, host and port of a URL, in their normal form."""
    return str(URL(url).origin())


def check_url(url: str, field: str = "endpoint") -> None:
    """Check the URL's form. The egress guard checks its address later, at each connection."""
    if len(url) > MAX_URL_LENGTH:
        raise InvalidInput(field, f"must have at most {MAX_URL_LENGTH} characters")
    if not url.isprintable() or " " in url or "\\" in url:
        raise InvalidInput(field, "must not contain spaces, backslashes or control characters")
    try:
        parsed = URL(url)
        host, port = parsed.raw_host, parsed.port
    except ValueError:
        raise InvalidInput(field, "is not a valid URL: check its host and port") from None
    if parsed.scheme not in ("http", "https") or not host:
        raise InvalidInput(field, "must be an http:// or https:// URL with a host")
    if "@" in re.split(r"[/?#]", url.partition("//")[2])[0]:
        raise InvalidInput(field, "must not contain credentials: put them in headers or auth, which are encrypted")
    if port == 0:
        raise InvalidInput(field, "must have a port from 1 to 65535")
    if not _is_host(host):
        raise InvalidInput(field, "must have a host name, or an IP address in its usual form")


def check_headers(headers: Mapping[str, str]) -> None:
    _check_header_list(list(headers.items()), "headers")


def name_as_read(header_name: str) -> str:
    """Return a header's name as servers compare it. Many read an underscore as a hyphen."""
    return header_name.lower().replace("_", "-")


def with_delivery_headers(headers: list[tuple[str, str]], delivery: Delivery) -> list[tuple[str, str]]:
    """Return the headers and then a schedule's, leaving out any that its target has gained since it was saved."""
    if not delivery.headers:
        return headers
    taken = {name_as_read(name) for name, _ in headers}
    return headers + [(name, value) for name, value in _as_text(delivery) if name_as_read(name) not in taken]


def _as_text(delivery: Delivery) -> list[tuple[str, str]]:
    return [(name, (value or b"").decode("latin-1")) for name, value in delivery.headers]


def _check_header_list(headers: Sequence[tuple[str, str]], whole: str) -> None:
    if len(headers) > MAX_HEADERS:
        raise InvalidInput(whole, f"must have at most {MAX_HEADERS} entries")
    seen = set()
    for name, value in headers:
        if not _HEADER_NAME.fullmatch(name):
            raise InvalidInput(whole, "a name must be 1 to 128 letters, digits or !#$%&'*+-.^_`|~")
        field, lowered = f"{whole}.{name}", name.lower()
        as_read = name_as_read(name)
        if as_read == "content-type":
            raise InvalidInput(field, "is reserved: set the target's content_type")
        if as_read in _RESERVED_HEADERS or as_read.startswith(_RESERVED_PREFIXES):
            raise InvalidInput(field, "is reserved")
        if lowered in seen:
            raise InvalidInput(field, "is given twice")
        seen.add(lowered)
        if len(value) > MAX_HEADER_VALUE_LENGTH:
            raise InvalidInput(field, f"must have at most {MAX_HEADER_VALUE_LENGTH} characters")
        if not _HEADER_VALUE.fullmatch(value):
            raise InvalidInput(field, "must be printable ASCII, without line breaks")
    if sum(len(name) + len(value) for name, value in headers) > MAX_HEADERS_LENGTH:
        raise InvalidInput(whole, f"must have at most {MAX_HEADERS_LENGTH} characters in all")


def _is_host(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return bool(_HOST_NAME.fullmatch(host)) and not _ENDS_IN_A_NUMBER.fullmatch(host)
    return "%" not in host
