"""The ways in which a provider's word can fail."""

from schemas.errors import DuecourseError, Unavailable


class Refused(DuecourseError):
    """A token or a sign-in is not valid."""


def provider_unavailable(why: str) -> Unavailable:
    detail = f"the sign-in provider {why}. Try again shortly; keys and the operator's token still work"
    return Unavailable(detail, cause="provider_unavailable")
