"""Every failure as an RFC 9457 problem."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
import psycopg
from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.json_text import MalformedJson
from scheduler.logs import first_line
from schemas.errors import Conflict, DuecourseError, InvalidInput, NotFound, PreconditionFailed
from schemas.events import OversizedEvent

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
FAULTS_IN_DETAIL = 20
MAX_FAULTS = 10_000


class Unauthenticated(DuecourseError):
    """The request has no token that we know."""


class Forbidden(DuecourseError):
    """The token is good, but not for this."""


class TooLarge(DuecourseError):
    """The body is over the route's limit."""


class TooSlow(DuecourseError):
    """The body did not arrive in time."""


class TooManyRequests(DuecourseError):
    """The caller should slow down."""


_STATUSES: dict[type[DuecourseError], int] = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    TooSlow: 408,
    Conflict: 409,
    PreconditionFailed: 412,
    TooLarge: 413,
    OversizedEvent: 422,
    TooManyRequests: 429,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_DATABASE_OUTAGES = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
)


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except InvalidInput as error:
        return _invalid(400 if isinstance(error, MalformedJson) else 422, error.faults)
    except DuecourseError as error:
        # What is left is our own trouble, such as a key that is missing from the ring.
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
        return _problem(status, str(error))
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        return _problem(405, f"this route takes {allowed}, not {error.method}", headers={"Allow": allowed})
    except web.HTTPNotFound:
        return _problem(404, "there is no such route; /openapi.json lists them all")
    except web.HTTPError as error:
        return _problem(error.status, error.reason)
    except web.HTTPException:
        raise
    except _DATABASE_OUTAGES as error:
        log.warning("a request could not use Postgres", extra={"cause": first_line(error)})
        return _problem(503, "the database is unreachable or busy; try again")
    except Exception:
        log.exception("a request failed", extra={"method": request.method, "path": request.rel_url.raw_path})
        return _problem(500, "the request failed because of a fault in Duecourse; the server's log has the cause")


def _invalid(status: int, faults: Sequence[tuple[str, str]]) -> web.Response:
    detail = "; ".join(f"{field}: {cause}" for field, cause in faults[:FAULTS_IN_DETAIL])
    if len(faults) > FAULTS_IN_DETAIL:
        detail += f"; and {len(faults) - FAULTS_IN_DETAIL:,} more"
    errors = [{"field": _encodable(field), "detail": _encodable(cause)} for field, cause in faults[:MAX_FAULTS]]
    return _problem(status, detail, more={"errors": errors})


def _problem(
    status: int, detail: str, *, more: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
) -> web.Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": _encodable(detail)}
    return web.Response(
        status=status,
        body=orjson.dumps({**body, **(more or {})}),
        content_type=MEDIA_TYPE,
        headers={"X-Content-Type-Options": "nosniff", **(headers or _HEADERS.get(status, {}))},
    )


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
