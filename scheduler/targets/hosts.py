"""The operator's grant of hosts: reading its entries, and matching URLs against them.

An entry is a host, or `*.` and a domain, with an optional port. Entries and URLs are read by the parser that the sender
uses, so a URL cannot match as one host and be sent to another.
"""

import re
from collections.abc import Collection
from ipaddress import ip_address

from yarl import URL

from scheduler.targets.http import check_url
from schemas.errors import InvalidInput

_FORM = "must be a host with an optional port, such as api.example.com, api.example.com:8443 or *.corp.example.com"
_WILDCARD = "*."


def normal_entry(entry: str, field: str) -> str:
    """Return the entry as it is stored and matched: in lower case and ASCII, and without a trailing dot."""
    authority = entry.removeprefix(_WILDCARD)
    is_wildcard = authority != entry
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    if re.search(r"[/?#@*]|:$", authority):
        raise InvalidInput(field, _FORM)
    try:
        check_url(f"http://{authority}")
    except InvalidInput:
        raise InvalidInput(field, _FORM) from None
    url = URL(f"http://{authority}")
    host = _host_of(url)
    if is_wildcard and ("." not in host or _is_address(url)):
        raise InvalidInput(field, "a wildcard needs a domain of at least two labels, such as *.example.com")
    return f"{_WILDCARD if is_wildcard else ''}{host}{f':{url.explicit_port}' if url.explicit_port else ''}"


def is_granted(url: str, entries: Collection[str]) -> bool:
    """Return whether one of the normal entries covers the URL. An entry without a port covers every port."""
    parsed = URL(url)
    host = _host_of(parsed)
    domains = [] if _is_address(parsed) else [host[dot.end() :] for dot in re.finditer(r"\.", host)]
    names = [host, *(_WILDCARD + domain for domain in domains)]
    return any(name in entries or f"{name}:{parsed.port}" in entries for name in names)


def _host_of(url: URL) -> str:
    host = (url.raw_host or "").lower().removesuffix(".")
    return f"[{host}]" if ":" in host else host


def _is_address(url: URL) -> bool:
    try:
        ip_address(url.raw_host or "")
    except ValueError:
        return False
    return True
