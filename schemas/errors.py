"""The errors that Duecourse raises on purpose. Each message is fit to show to a user."""

from collections.abc import Sequence


class DuecourseError(Exception):
    """The root of all our errors.

    `cause` is a stable name in snake_case, such as "run_ended", from which the API makes the problem's `type`.
    Every `Conflict` that can reach the API needs one.
    """

    def __init__(self, *args: object, cause: str | None = None) -> None:
        super().__init__(*args)
        self.cause = cause


class InvalidInput(DuecourseError):
    """Input that can never be accepted as it is. `faults` pairs each bad field with its cause."""

    def __init__(self, field: str, cause: str, more: Sequence[tuple[str, str]] = ()) -> None:
        self.faults = [(field, cause), *more]
        super().__init__("; ".join(f"{name}: {why}" for name, why in self.faults))


class Forbidden(DuecourseError):
    """The token is good, but not for this."""


class NotFound(DuecourseError):
    """The named thing does not exist."""


class Conflict(DuecourseError):
    """The request is well formed, but the present state forbids it."""


class PreconditionFailed(DuecourseError):
    """The thing has changed since the caller read it."""


class Misconfigured(DuecourseError):
    """A setting is missing or wrong, or does not match the servers."""


class Unavailable(DuecourseError):
    """A server that we need does not answer."""


def headline(error: BaseException | None) -> str:
    """The first line of a message. Further lines of a database error quote the row, and so could hold a payload."""
    return str(error).strip().partition("\n")[0]


def first_line(error: BaseException) -> str:
    """Return the error's type and its `headline`."""
    return f"{type(error).__name__}: {headline(error)}"
