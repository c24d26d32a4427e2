"""ETags, `If-Match` and `If-None-Match`. They are checked under the tenant's lock."""

import hashlib

import orjson
from aiohttp import web

from schemas.errors import PreconditionFailed


def etag_of(number: int | None, *identity: object) -> str:
    """Return an ETag: the version's number, then a digest that differs from an earlier resource of that name."""
    digest = hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
    return digest if number is None else f"{number}-{digest}"


def is_conditional(request: web.Request) -> bool:
    return "If-Match" in request.headers or "If-None-Match" in request.headers


def check_preconditions(request: web.Request, etag: str | None) -> None:
    """Raise if `If-Match` or `If-None-Match` fails. `etag` is None if the resource does not exist."""
    if "If-Match" in request.headers:
        if etag is None:
            raise PreconditionFailed("If-Match: it does not exist", cause="does_not_exist")
        if not _matches(request, "If-Match", etag):
            raise PreconditionFailed(f'If-Match: it has changed since it was read, and its ETag is now "{etag}"')
    if etag is not None and _matches(request, "If-None-Match", etag):
        raise PreconditionFailed("If-None-Match: it exists already", cause="already_exists")


def _matches(request: web.Request, header: str, etag: str) -> bool:
    # A proxy that compresses an answer marks its tag as weak.
    offered = ",".join(request.headers.getall(header, [])).split(",")
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in offered}
    return not tags.isdisjoint({"*", etag, etag.partition("-")[0]})
