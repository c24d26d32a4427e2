"""The receivers' logs against the attempts."""

from collections import Counter

from tests.faults.history import grouped


def every_request_has_its_attempt(history):
    attempts = {(attempt.run, attempt.n): attempt for attempt in history.attempts}
    for request in history.requests:
        attempt = attempts.get((request.run, request.n))
        if attempt is None or (request.at and request.at < attempt.dispatched_at):
            yield f"a target got attempt {request.n} of {request.run} before any row for it was written"


def no_attempt_is_sent_twice(history):
    """Find attempts that arrived twice. With a budget above 1, a record may reach each leader of its partition once."""
    definitions = history.definitions()
    budgets = {run.id: definitions.get((run.schedule, run.version), {}).get("attempt_budget") for run in history.runs}
    sent = Counter((each.run, each.n, budgets.get(each.run) != 1 and each.leader_epoch) for each in history.requests)
    for (run, n, _), copies in sent.items():
        if copies > 1:
            yield f"attempt {n} of {run} was sent {copies} times"


def attempts_stay_within_budget(history):
    definitions, attempts = history.definitions(), grouped(history.attempts, "run")
    for run in history.runs:
        own = attempts.get(run.id, [])
        budget = definitions.get((run.schedule, run.version), {}).get("attempt_budget", 0)
        if [attempt.n for attempt in own] != list(range(1, run.attempts + 1)):
            yield f"{run.id} counts {run.attempts} attempts and has the rows {[attempt.n for attempt in own]}"
        elif run.attempts > budget * (1 + run.redrives) or (
            run.cause == "attempts_exhausted" and run.attempts < budget
        ):
            yield f"{run.id} is {run.state} after {run.attempts} attempts, on a budget of {budget}"
        elif run.state == "skipped" and (own or run.started_at):
            yield f"{run.id} is skipped, and was dispatched"
        elif run.cause == "rejected" and not any(attempt.result == "rejected" for attempt in own):
            yield f"{run.id} failed as rejected, and no attempt was"


def what_counts_as_delivered_arrived(history):
    accepted = {(request.run, request.n) for request in history.requests if request.accepted}
    reached = {run for run, _ in accepted}
    for attempt in history.attempts:
        if attempt.result == "delivered" and (attempt.run, attempt.n) not in accepted:
            yield f"attempt {attempt.n} of {attempt.run} counts as delivered, and its target did not take it"
    for run in history.runs:
        if run.action != "event" and run.state == "succeeded" and run.id not in reached:
            yield f"{run.id} succeeded, and its target never took it"
