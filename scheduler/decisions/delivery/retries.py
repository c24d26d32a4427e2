"""What becomes of a run after an attempt."""

from datetime import datetime, timedelta

from scheduler.decisions.run import Run, fraction_of
from schemas.vocabulary import TransportResult

MAX_BACKOFF_S = 3600
MAX_RETRY_AFTER_S = 86_400


def backoff_s(run: Run) -> float:
    """Doubles with each attempt of the present budget, and is stretched by up to a quarter."""
    spec = run.version.spec
    made = spec.attempt_budget - (run.attempt_limit - run.attempt_count)
    stretch = 1 + fraction_of(f"{run.id}/{run.attempt_count}") / 4
    return min(spec.backoff_s * 2.0 ** min(made - 1, 40) * stretch, MAX_BACKOFF_S)


delivered = Run.deliver


def after_attempt(run: Run, result: TransportResult, retry_after_s: float | None, now: datetime) -> None:
    if result == "delivered":
        run.deliver(now)
    elif result in ("rejected", "refused_address"):
        run.fail("rejected", now)
    elif run.attempt_count >= run.attempt_limit:
        run.fail("attempts_exhausted", now)
    elif run.stop_cause:
        run.cancel(run.stop_cause, now)
    elif result in ("lost", "aborted"):
        run.retry(now)  # the fault was ours, so the target needs no rest
    else:
        wait_s = max(backoff_s(run), min(retry_after_s or 0, MAX_RETRY_AFTER_S))
        run.retry(now + timedelta(seconds=wait_s))
