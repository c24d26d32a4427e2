"""Converting every failure to an RFC 9457 problem response."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
import psycopg
from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.operations.validation import MAX_FAULTS
from schemas.api.problem_types import problem_type
from schemas.errors import Conflict, DuecourseError, Forbidden, InvalidInput, NotFound, PreconditionFailed, first_line
from schemas.events import OversizedEvent
from schemas.json_text import MalformedJson

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
FAULTS_IN_DETAIL = 20


class Unauthenticated(DuecourseError):
    """The request has no token that we know."""


class TooLarge(DuecourseError):
    """The body is over the route's limit."""


class TooSlow(DuecourseError):
    """The body did not arrive in time."""


class TooManyRequests(DuecourseError):
    """The caller should slow down."""


class KeyReused(InvalidInput):
    """The `Idempotency-Key` belongs to another request."""


# The status of each kind of error, and its cause unless the error names one. The first match counts.
_KINDS: dict[type[DuecourseError], tuple[int, str]] = {
    MalformedJson: (400, "malformed_json"),
    Unauthenticated: (401, "token_unknown"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    TooSlow: (408, "body_too_slow"),
    Conflict: (409, "conflict"),
    PreconditionFailed: (412, "etag_mismatch"),
    TooLarge: (413, "body_too_large"),
    KeyReused: (422, "idempotency_key_reused"),
    InvalidInput: (422, "invalid_input"),
    OversizedEvent: (422, "event_too_large"),
    TooManyRequests: (429, "rate_limited"),
    # What is left is our own trouble, such as a key that is missing from DUECOURSE_SECRET_KEYS.
    DuecourseError: (503, "unavailable"),
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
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
    except DuecourseError as error:
        status, cause = next(found for kind, found in _KINDS.items() if isinstance(error, kind))
        if isinstance(error, InvalidInput):
            return _invalid(status, cause, error.faults)
        return _problem(status, error.cause or cause, str(error))
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        detail = f"this route takes {allowed}, not {error.method}"
        return _problem(405, "method_not_allowed", detail, headers={"Allow": allowed})
    except web.HTTPNotFound:
        return _problem(404, "no_such_route", "there is no such route; /openapi.json lists them all")
    except web.HTTPError as error:
        return _problem(error.status, None, error.reason)
    except web.HTTPException:
        raise
    except _DATABASE_OUTAGES as error:
        log.warning("a request could not use Postgres", extra={"cause": first_line(error)})
        return _problem(503, "database_unavailable", "the database is unreachable or busy; try again")
    except Exception:
        log.exception("a request failed", extra={"method": request.method, "path": request.rel_url.raw_path})
        detail = "the request failed because of a fault in Duecourse; the server's log has the cause"
        return _problem(500, "internal_error", detail)


def _invalid(status: int, cause: str, faults: Sequence[tuple[str, str]]) -> web.Response:
    detail = "; ".join(f"{field}: {why}" for field, why in faults[:FAULTS_IN_DETAIL])
    if len(faults) > FAULTS_IN_DETAIL:
        detail += f"; and {len(faults) - FAULTS_IN_DETAIL:,} more"
    errors = [{"field": _encodable(field), "detail": _encodable(why)} for field, why in faults[:MAX_FAULTS]]
    return _problem(status, cause, detail, more={"errors": errors})


def _problem(
    status: int,
    cause: str | None,
    detail: str,
    *,
    more: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> web.Response:
    kind = problem_type(cause) if cause else "about:blank"
    body = {"type": kind, "title": HTTPStatus(status).phrase, "status": status, "detail": _encodable(detail)}
    return web.Response(
        status=status,
        body=orjson.dumps({**body, **(more or {})}),
        content_type=MEDIA_TYPE,
        headers={"X-Content-Type-Options": "nosniff", **(headers or HEADERS.get(status, {}))},
    )


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
