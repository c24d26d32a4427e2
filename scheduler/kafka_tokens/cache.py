"""The access token with which all Kafka clients of a process sign in, and its renewal."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from schemas.errors import DuecourseError, Unavailable
from schemas.kafka import AccessToken

log = logging.getLogger(__name__)

FETCH_WITHIN_S = 10
_RETRY_S = 2
_REPLACE_REFUSED_AFTER_S = 30
_MOST_UNFINISHED = 8


class TokenCache:
    """Keeps a token, and fetches the next when half of its life is over. Any thread may use it.

    Each fetch has a daemon thread of its own, so a source that hangs delays neither a caller nor the process's exit.
    Nothing is fetched unless a client asks. `origin` names the source in messages.
    """

    def __init__(self, fetch: Callable[[], AccessToken], origin: str) -> None:
        self._fetch = fetch
        self._origin = origin
        self._lock = threading.Lock()
        self._token: AccessToken | None = None
        self._failure: str | None = None
        self._fetched_at = 0.0
        self._fetch_at = 0.0
        self._unfinished: list[Future[None]] = []  # the latest comes last

    def current(self) -> AccessToken | None:
        """Return a token that has not expired, if there is one, and start a fetch if one is due. It never waits."""
        with self._lock:
            now = time.time()
            if now >= self._fetch_at and len(self._unfinished) < _MOST_UNFINISHED:
                self._start_fetch(now)
            return self._valid_token()

    def wait(self, timeout_s: float = FETCH_WITHIN_S) -> AccessToken:
        """Return a token, waiting for a fetch if there is none. Raise `Unavailable` with the cause if that fails."""
        if self.current() is None:
            wait(self._unfinished[-1:], timeout_s)
        return self._required_token()

    async def wait_async(self, timeout_s: float = FETCH_WITHIN_S) -> AccessToken:
        """Do as `wait` does, without blocking the event loop."""
        if self.current() is None:
            for fetch in self._unfinished[-1:]:
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.wrap_future(fetch), timeout_s)
        return self._required_token()

    def explain_refusal(self, complaint: str) -> str:
        """Put librdkafka's `complaint` in our words. The token may have been revoked, so the next is fetched early."""
        if "mechanism handshake failed" in complaint:
            return "Kafka does not offer OAUTHBEARER on this port: check DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"
        with self._lock:
            if self._valid_token() is None:
                return self._why_none()
            if not self._unfinished and not self._failure:
                self._fetch_at = min(self._fetch_at, self._fetched_at + _REPLACE_REFUSED_AFTER_S)
        return (
            f"Kafka refused the token from {self._origin}: check its issuer, audience and scope, "
            "and DUECOURSE_KAFKA_SASL_EXTENSIONS"
        )

    def _valid_token(self) -> AccessToken | None:
        token = self._token
        return token if token and token.expires_at > time.time() else None

    def _required_token(self) -> AccessToken:
        if (token := self._valid_token()) is None:
            raise Unavailable(self._why_none())
        return token

    def _why_none(self) -> str:
        return f"no token for Kafka: {self._origin} {self._failure or 'has not answered'}"

    def _start_fetch(self, now: float) -> None:
        self._fetch_at = now + FETCH_WITHIN_S  # if this one hangs
        finished: Future[None] = Future()
        finished.set_running_or_notify_cancel()  # so that a waiter that gives up cannot cancel it for the others
        self._unfinished.append(finished)
        threading.Thread(target=self._run_fetch, args=[finished], name="kafka-token", daemon=True).start()

    def _run_fetch(self, finished: Future[None]) -> None:
        try:
            self._keep(self._fetch())
        except DuecourseError as error:
            self._note_failure(str(error))
        except Exception as error:
            # Its message is not ours, and could quote a credential.
            self._note_failure(f"raised {type(error).__name__}")
        finally:
            with self._lock:
                self._unfinished.remove(finished)
            finished.set_result(None)

    def _keep(self, token: AccessToken) -> None:
        with self._lock:
            now = self._fetched_at = time.time()
            self._fetch_at = now + max((token.expires_at - now) / 2, 1)
            self._token, self._failure = token, None

    def _note_failure(self, failure: str) -> None:
        with self._lock:
            # Once there is no token, the clients that need one report it.
            if failure != self._failure and self._valid_token():
                log.warning("cannot renew the token for Kafka: %s %s", self._origin, failure)
            self._failure, self._fetch_at = failure, time.time() + _RETRY_S
