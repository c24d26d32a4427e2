"""Overlap policies and quotas."""

import math
from itertools import pairwise

from tests.faults.checks.events import FAILED
from tests.faults.history import grouped

_ROUNDING_S = 1e-6


def _ends(history):
    """When each run first ended. A late report moves `finished_at`, but the event of the failure keeps the time."""
    failed_at = {event.run: event.occurred_at for event in history.events if event.type == FAILED}
    return {run.id: failed_at.get(run.id) or run.finished_at or math.inf for run in history.runs}


def overlap_policies_hold(history):
    """By the database, and by the jobs' own log of those that ran from their request to their report.

    A redriven run is left out, because its record does not say when it was closed in between.
    """
    definitions, ends = history.definitions(), _ends(history)
    requests = grouped([request for request in history.requests if request.at and request.accepted], "run")
    reported_at = {report.run: report.began for report in history.reports}
    for schedule, runs in grouped([run for run in history.runs if run.started_at], "schedule").items():
        if definitions.get((schedule, 1), {}).get("overlap_policy", "allow") == "allow":
            continue
        recorded = [(run.started_at, ends[run.id], run.id) for run in runs if not run.redrives]
        reported = [run for _, end, run in recorded if run in requests and reported_at.get(run, math.inf) <= end]
        lived = [(requests[run][0].at, reported_at[run], run) for run in reported]
        for witness, spans in (("the database", recorded), ("the jobs", lived)):
            for (_, end, earlier), (start, _, later) in pairwise(sorted(spans)):
                if start < end:
                    yield f"by {witness}, {later} began {end - start:.4f} s before {earlier} ended"


def rate_quotas_hold(history):
    attempts = grouped(history.attempts, "run")
    for tenant, quota, runs in _limited(history, "quota_dispatch_per_s"):
        times = [run.started_at for run in runs if run.action == "event"]
        times += [attempt.dispatched_at for run in runs for attempt in attempts[run.id]]
        times.sort()
        for first, one_too_many in zip(times, times[quota:], strict=False):
            if one_too_many - first < 1 - _ROUNDING_S:
                yield f"{tenant} had more than {quota} dispatches in the second from {first}"


def inflight_quotas_hold(history):
    attempts, ends = grouped(history.attempts, "run"), _ends(history)
    for tenant, quota, runs in _limited(history, "quota_inflight"):
        spans = [span for run in runs for span in _flights(run, attempts[run.id], ends[run.id])]
        steps = sorted(step for start, end in spans if start < end for step in ((start, 1), (end, -1)))
        in_flight = 0
        for at, step in steps:
            in_flight += step
            if step > 0 and in_flight > quota:
                yield f"{tenant} had {in_flight} runs in flight at {at}, on a quota of {quota}"


def _limited(history, name):
    for tenant, quotas in history.quotas.items():
        if name in quotas:
            yield tenant, quotas[name], [run for run in history.runs if run.tenant == tenant and run.started_at]


def _flights(run, attempts, end):
    """Each attempt until its result or its deadline, and then the job until the run's end."""
    working_from = min(run.delivered_at or end, end)
    for attempt in attempts:
        yield attempt.dispatched_at, min(attempt.finished_at or math.inf, attempt.deadline, working_from)
    yield working_from, end
