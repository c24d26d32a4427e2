"""Ctrl-C, SIGTERM and a closed terminal, as one exception that unwinds whatever was under way."""

import signal
from types import FrameType


class Interrupted(BaseException):
    """Not an `Exception`, so that no library takes it for a failure to retry."""


class Interruption:
    """Raises `Interrupted` in the main thread once, and never after `shield`: nothing cuts the cleanup short."""

    def __init__(self) -> None:
        self._requested = False
        self._shielded = False
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signal.signal(signal.SIGHUP, self._handle)

    def check(self) -> None:
        """Raise again, in case the first one landed where exceptions are discarded, such as in a finaliser."""
        if self._requested:
            raise Interrupted

    def shield(self) -> None:
        self._shielded = True

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self._requested = True
        if not self._shielded:
            self.shield()
            raise Interrupted
