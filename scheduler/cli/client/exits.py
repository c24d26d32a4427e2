"""Exit codes, and the errors that only a client meets."""

from enum import IntEnum

from schemas.errors import (
    Conflict,
    DuecourseError,
    InvalidInput,
    Misconfigured,
    NotFound,
    PreconditionFailed,
    Unavailable,
)


class Exit(IntEnum):
    FAILURE = 1
    USAGE = 2
    NOT_FOUND = 3
    CONFLICT = 4
    INVALID = 5
    DENIED = 6
    UNREACHABLE = 7
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Denied(DuecourseError):
    """The token is unknown, or lacks the permission."""


class InputRefused(InvalidInput):
    """The API refused the input."""

    def __init__(self, detail: str, faults: list[tuple[str, str]]) -> None:
        DuecourseError.__init__(self, detail)
        self.faults = faults


_CODES = {
    Misconfigured: Exit.USAGE,
    NotFound: Exit.NOT_FOUND,
    Conflict: Exit.CONFLICT,
    PreconditionFailed: Exit.CONFLICT,
    InvalidInput: Exit.INVALID,
    Denied: Exit.DENIED,
    Unavailable: Exit.UNREACHABLE,
}


def exit_code(error: DuecourseError) -> Exit:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), Exit.FAILURE)
