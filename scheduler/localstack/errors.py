"""What goes wrong with the local stack."""

from schemas.errors import DuecourseError


class LocalStackError(DuecourseError):
    """A program could not be found, fetched or started."""
