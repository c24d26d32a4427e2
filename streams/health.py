"""What is wrong with each part of the role, for `/readyz` and the log."""

import logging

from schemas.errors import DuecourseError

log = logging.getLogger(__name__)


class Health:
    """The current problem of each part. The role's thread writes it, and any thread may read it."""

    def __init__(self, parts: list[str]) -> None:
        self._problems: dict[str, str | None] = dict.fromkeys(parts, "starting")
        self._logged: set[str] = set()

    def problems(self) -> list[str]:
        return [f"{part}: {problem}" for part, problem in self._problems.copy().items() if problem]

    def waiting(self, part: str, reason: str) -> None:
        """Mark a part as not ready, without a fault. A fault that it already has stays visible."""
        if part not in self._logged:
            self._problems[part] = reason

    def failed(self, part: str, error: BaseException) -> None:
        expected = isinstance(error, DuecourseError)
        problem = str(error) if expected else f"crashed: {error!r}"
        if problem != self._problems[part]:
            log.error("%s: %s", part, problem, exc_info=None if expected else error)
        self._problems[part] = problem
        self._logged.add(part)

    def working(self, part: str) -> None:
        if part in self._logged:
            log.info("%s: working again", part)
            self._logged.remove(part)
        self._problems[part] = None
