"""Turning an endpoint's response, or a client error, into a result. No error quotes what the endpoint sent."""

import os
import ssl
from collections.abc import Collection
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp

from scheduler.targets.resolver import RefusedAddress
from scheduler.targets.sender import MAX_SLOWDOWN_S, SendResult
from schemas.json_text import MalformedJson, load_json

MAX_RETRY_AFTER_S = 86_400
_WORTH_RETRYING = {408, 425, 429, *range(500, 600)}
_SLOWS_THE_TARGET = (429, 503)
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}


def result_of_status(
    status: int, retry_after: str | None, now: datetime, retry_statuses: Collection[int] = ()
) -> SendResult:
    if 200 <= status < 300:
        return SendResult("delivered", status)
    reason = f"the endpoint answered {status}{_PHRASES.get(status, '')}"
    if status in _WORTH_RETRYING or status in retry_statuses:
        wait_s = parse_retry_after(retry_after, now) if retry_after else None
        slowdown_s = min(wait_s or 0, MAX_SLOWDOWN_S) if status in _SLOWS_THE_TARGET else 0
        return SendResult("http_error", status, reason, wait_s, slowdown_s=slowdown_s)
    if 300 <= status < 400:
        reason += ", and redirects are not followed"
    return SendResult("rejected", status, reason)


def parse_retry_after(value: str, now: datetime) -> float | None:
    """Return the wait that `Retry-After` asks for, at most a day. None if it is neither seconds nor an HTTP date."""
    value = value.strip()
    if value.isascii() and value.isdigit():
        return min(float(value), MAX_RETRY_AFTER_S)
    try:
        moment = parsedate_to_datetime(value)
        wait_s = (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(wait_s, 0.0), MAX_RETRY_AFTER_S)


def result_of_error(error: Exception, timeout_s: float) -> SendResult:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = getattr(error.certificate_error, "verify_message", "it cannot be verified")
            return SendResult("tls_error", error=f"the endpoint's certificate is not trusted: {cause}")
        case aiohttp.ClientSSLError() | ssl.SSLError():
            cause = getattr(getattr(error, "os_error", error), "reason", None) or "no reason given"
            return SendResult("tls_error", error=f"TLS with the endpoint failed: {cause.lower().replace('_', ' ')}")
        case aiohttp.ClientOSError(__cause__=ssl.SSLError() as alert):
            return result_of_error(alert, timeout_s)  # TLS 1.3 refuses a client certificate after the handshake
        case aiohttp.ClientConnectorDNSError():
            return SendResult("connection_error", error="the endpoint's host name cannot be resolved")
        case aiohttp.ClientConnectorError(os_error=RefusedAddress()):
            reason = "the endpoint's address is not public, and not in DUECOURSE_EGRESS_ALLOW"
            return SendResult("refused_address", error=reason)
        case aiohttp.ClientConnectorError():
            return SendResult("connection_error", error=f"cannot connect to the endpoint{_system_cause(error)}")
        case TimeoutError():
            return SendResult("timeout", error=f"the endpoint did not answer within {timeout_s:.3g} s")
        case aiohttp.ClientResponseError() | aiohttp.ClientPayloadError():
            return SendResult("connection_error", error="the endpoint's answer is not valid HTTP, or is over a limit")
        case aiohttp.ClientConnectionError() | OSError():
            reason = f"the endpoint closed the connection without an answer{_system_cause(error)}"
            return SendResult("connection_error", error=reason)
        case ValueError():
            return SendResult("rejected", error="the target's URL, headers or secret cannot be used in a request")
        case _:
            return SendResult("connection_error", error=f"the request failed ({type(error).__name__})")


def offered_answers(body: bytes) -> list[str]:
    """Return the possible answers to a challenge: the plain text, a JSON string, or an object's string fields."""
    try:
        document = load_json(body, exact=False)
    except MalformedJson:
        document = None
    values = list(document.values()) if isinstance(document, dict) else [document]
    texts = [body.decode("utf-8-sig", errors="replace"), *values]
    return [text.strip().lower() for text in texts if isinstance(text, str)]


def _system_cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    return f": {os.strerror(number).lower()}" if number and number > 0 else ""
