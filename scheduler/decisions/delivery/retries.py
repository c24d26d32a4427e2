"""What becomes of a run after an attempt."""

from datetime import datetime, timedelta

from scheduler.decisions.run import Run, fraction_of
from schemas.vocabulary import TransportResult

MAX_BACKOFF_S = 3600
MAX_RETRY_AFTER_S = 86_400


def backoff_s(run: Run) -> float:
    """Return the wait before the next attempt. It doubles within each budget, plus up to a quarter of jitter."""
    spec = run.version.spec
    made = spec.attempt_budget - (run.attempt_limit - run.attempt_count)
    spread = 1 + fraction_of(f"{run.id}/{run.attempt_count}") / 4
    return min(spec.backoff_s * 2.0 ** min(made - 1, 40) * spread, MAX_BACKOFF_S)


def after_attempt(run: Run, result: TransportResult, retry_after_s: float | None, now: datetime) -> None:
    """Deliver, fail, cancel or retry a run whose attempt has ended. `retry_after_s` is what the target asked for."""
    if result == "delivered":
        run.deliver(now)
    elif result in ("rejected", "refused_address"):
        run.fail("rejected", now)
    elif run.attempt_count >= run.attempt_limit:
        run.fail("attempts_exhausted", now)
    elif run.stop_cause:
        run.cancel(run.stop_cause, now)
    elif result in ("lost", "aborted"):
        run.retry(now)  # the fault was the service's, so there is no backoff
    else:
        wait_s = max(backoff_s(run), min(retry_after_s or 0, MAX_RETRY_AFTER_S))
        run.retry(now + timedelta(seconds=wait_s))
