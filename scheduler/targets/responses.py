"""What an endpoint's answer, or its lack, means. No reason quotes anything that the endpoint sent."""

import os
import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp
import orjson

from scheduler.targets.delivery import Receipt
from scheduler.targets.resolver import RefusedAddress

MAX_RETRY_AFTER_S = 86_400
_WORTH_RETRYING = {408, 425, 429, *range(500, 600)}
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}


def judge_status(status: int, retry_after: str | None, now: datetime) -> Receipt:
    if 200 <= status < 300:
        return Receipt("delivered", status)
    reason = f"the endpoint answered {status}{_PHRASES.get(status, '')}"
    if status in _WORTH_RETRYING:
        return Receipt("http_error", status, reason, parse_retry_after(retry_after, now) if retry_after else None)
    if 300 <= status < 400:
        reason += ", and redirects are not followed"
    return Receipt("rejected", status, reason)


def parse_retry_after(value: str, now: datetime) -> float | None:
    """Seconds or an HTTP date, as a wait of at most a day. None if it is neither."""
    value = value.strip()
    if value.isascii() and value.isdigit():
        return min(float(value), MAX_RETRY_AFTER_S)
    try:
        moment = parsedate_to_datetime(value)
        wait_s = (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(wait_s, 0.0), MAX_RETRY_AFTER_S)


def judge_failure(error: Exception, timeout_s: float) -> Receipt:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = getattr(error.certificate_error, "verify_message", "it cannot be verified")
            return Receipt("tls_error", error=f"the endpoint's certificate is not trusted: {cause}")
        case aiohttp.ClientSSLError() | ssl.SSLError():
            cause = getattr(getattr(error, "os_error", error), "reason", None) or "no reason given"
            return Receipt("tls_error", error=f"TLS with the endpoint failed: {cause.lower().replace('_', ' ')}")
        case aiohttp.ClientConnectorDNSError():
            return Receipt("connection_error", error="the endpoint's host name cannot be resolved")
        case aiohttp.ClientConnectorError(os_error=RefusedAddress()):
            reason = "the endpoint's address is not public, and not in DUECOURSE_EGRESS_ALLOW"
            return Receipt("refused_address", error=reason)
        case aiohttp.ClientConnectorError():
            return Receipt("connection_error", error=f"cannot connect to the endpoint{_system_cause(error)}")
        case TimeoutError():
            return Receipt("timeout", error=f"the endpoint did not answer within {timeout_s:.3g} s")
        case aiohttp.ClientResponseError() | aiohttp.ClientPayloadError():
            return Receipt("connection_error", error="the endpoint's answer is not valid HTTP, or is over a limit")
        case aiohttp.ClientConnectionError() | OSError():
            reason = f"the endpoint closed the connection without an answer{_system_cause(error)}"
            return Receipt("connection_error", error=reason)
        case ValueError():
            return Receipt("rejected", error="the target's URL, headers or secret cannot be used in a request")
        case _:
            return Receipt("connection_error", error=f"the request failed ({type(error).__name__})")


def offered_answers(body: bytes) -> list[str]:
    """Where an answer to a challenge may stand: the plain text, a JSON string, or an object's string fields."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        document = None
    values = list(document.values()) if isinstance(document, dict) else [document]
    texts = [body.decode("utf-8-sig", errors="replace"), *values]
    return [text.strip().lower() for text in texts if isinstance(text, str)]


def _system_cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    return f": {os.strerror(number).lower()}" if number and number > 0 else ""
