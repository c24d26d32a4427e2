"""One decision per instant, at the right time, under the right version, and for a true reason."""

import math
from collections import Counter

from tests.faults.history import grouped
from tests.faults.model import BARS, blocked_spans, due_instants

_CLAIM_S = 2
_PUBLISHING_S = 0.01  # An event's time is taken just before its publication is noted.
_STORING_S = 0.5  # The end of a block is noted before its transaction commits.
_WAKING_S = 0.5  # A freeze's end is noted just after the worker has woken.


def _scheduled(history):
    return [run for run in history.runs if run.sequence == 0]


def each_instant_has_one_decision(history):
    runs = grouped(_scheduled(history), "schedule")
    for schedule, due in due_instants(history).items():
        decisions = Counter()
        for run in runs[schedule]:
            last = run.missed_through or run.instant
            decisions.update(second for second in range(run.instant, last + 1) if second in due)
            if run.instant not in due or last not in due:
                yield f"{run.id} is for an instant that was not due"
        for instant in due:
            if decisions[instant] != 1:
                yield f"instant {instant} of schedule {schedule} has {decisions[instant]} decisions"


def nothing_runs_early(history):
    instants = {run.id: run.instant for run in history.runs}
    for run in history.runs:
        if min(run.decided_at, run.started_at or math.inf) < run.instant:
            yield f"{run.id} was decided or started before its instant"
    for request in history.requests:
        if request.at and request.at < instants.get(request.run, 0):
            yield f"{request.run} reached its target before its instant"
    for event in history.events:
        if event.published_at and event.published_at < instants.get(event.run, 0):
            yield f"{event.type} of {event.run} was published before its instant"


def nothing_runs_while_paused(history):
    """By the client's log: from the answer to a pause or a deletion, until its `until` or the start of a resume.

    A redrive with `include_paused` asks for delivery during the pause in which it is made.
    """
    stopped = {}
    for name, writes in grouped(history.writes, "tenant", "name").items():
        resumes = [write.began for write in writes if write.kind == "resume"]
        stops = [write for write in writes if write.kind in ("pause", "delete") and write.acknowledged]
        stopped[name] = [
            (stop.ended, min([stop.until or math.inf, *(at for at in resumes if at >= stop.ended)])) for stop in stops
        ]
    names = {schedule.id: (schedule.tenant, schedule.name) for schedule in history.schedules}
    attempts, pauses = grouped(history.attempts, "run"), grouped(history.pauses, "schedule")
    redrives = grouped(
        [write for write in history.writes if write.kind == "redrive" and (write.body or {}).get("include_paused")],
        "tenant",
        "name",
    )

    def was_asked_for(run, at):
        return run.redrives and any(
            pause.paused_at <= write.ended and write.began <= at < (pause.resumed_at or math.inf)
            for pause in pauses.get(run.schedule, ())
            for write in redrives.get(names[run.schedule], ())
        )

    for run in _scheduled(history):
        for at in {run.started_at or 0, *(attempt.dispatched_at for attempt in attempts.get(run.id, ()))}:
            is_stopped = any(start < at < end for start, end in stopped.get(names.get(run.schedule), ()))
            if is_stopped and not was_asked_for(run, at):
                yield f"{run.id} was dispatched at {at}, while its schedule was paused or deleted"


def nothing_runs_while_blocked(history):
    """By the platform's log. The tick reads a tenant's standing on both sides of the clock, so it gets no allowance.

    The dispatcher reads it only before the clock, so a claim under way may finish, also after its worker was frozen.
    """
    blocks, attempts = grouped(history.blocks, "tenant"), grouped(history.attempts, "run")
    freezes = [fault for fault in history.faults if fault.component == "worker" and fault.kind.startswith("sigstop")]

    def was_under_way(block, at):
        return at < block.seen_at + _CLAIM_S or any(
            fault.began - _CLAIM_S < block.seen_at and fault.ended - _WAKING_S < at < fault.ended + _CLAIM_S
            for fault in freezes
        )

    for run in history.runs:
        if run.tenant in blocks and run.started_at:
            for at in {run.started_at, *(attempt.dispatched_at for attempt in attempts.get(run.id, ()))}:
                for block in blocks[run.tenant]:
                    if block.seen_at < at < block.lifted_at and (at == run.decided_at or not was_under_way(block, at)):
                        yield f"{run.id} was dispatched {at - block.seen_at:.3f} s into a block of {run.tenant}"


def nothing_runs_under_the_wrong_version(history):
    due, definitions = due_instants(history), history.definitions()
    for run in _scheduled(history):
        for instant in {run.instant, run.missed_through or run.instant}:
            if (governing := due.get(run.schedule, {}).get(instant, run.version)) != run.version:
                yield f"{run.id} has version {run.version}, and version {governing} governed its instant"
    payloads = {run.id: definitions.get((run.schedule, run.version), {}).get("payload") for run in history.runs}
    for delivery in (*history.requests, *(event for event in history.events if event.type == "schedule.triggered")):
        if delivery.payload != payloads.get(delivery.run, delivery.payload):
            yield f"{delivery.run} was delivered with another version's payload: {delivery.payload}"


def every_cause_is_true(history):
    definitions = history.definitions()
    schedules = {schedule.id: schedule for schedule in history.schedules}
    pauses, blocks = grouped(history.pauses, "schedule"), blocked_spans(history)

    def lateness_outside_blocks(run):
        lateness, counted_to = run.decided_at - run.instant, run.instant
        for start, end in sorted(span for cause in BARS for span in blocks[run.tenant, cause]):
            start, end = max(start - _PUBLISHING_S, counted_to), min(end, run.decided_at)
            if start < end:
                lateness, counted_to = lateness - (end - start), end
        return lateness

    def is_true(run, definition):
        match run.cause:
            case None:
                may_be_late = run.sequence or run.redrives or definition["missed_policy"] != "skip"
                return may_be_late or lateness_outside_blocks(run) <= definition["late_after_s"]
            case "missed" if run.state == "failed":
                return run.decided_at - run.instant > definition.get("catchup_horizon_s", math.inf)
            case "missed":
                lateness = run.decided_at - run.missed_through
                was_paused = any(
                    pause.paused_at <= run.decided_at and run.missed_through <= (pause.resumed_at or math.inf)
                    for pause in pauses[run.schedule]
                )
                return was_paused or (definition["missed_policy"] != "all" and lateness > definition["late_after_s"])
            case "deadline_exceeded":
                return run.finished_at >= run.instant + (definition.get("deadline_s") or math.inf)
            case "overlap":
                return definition["overlap_policy"] in ("skip", "buffer_one")
            case "replaced":
                return definition["overlap_policy"] == "replace"
            case "deleted":
                return (schedules[run.schedule].deleted_at or 0) >= run.instant
            case "paused":
                return any(pause.lasts_through >= run.instant for pause in pauses[run.schedule])
            case "reported" | "outcome_unknown":
                return run.outcome == ("failed" if run.cause == "reported" else None)
        return run.cause in ("attempts_exhausted", "rejected", *BARS)  # those have checks of their own

    for run in history.runs:
        definition = definitions.get((run.schedule, run.version))
        if run.state not in ("succeeded", "pending", "running") and not run.cause:
            yield f"{run.id} is {run.state} for no stated reason"
        elif definition and not is_true(run, definition):
            yield f"{run.id} is {run.state} with the cause {run.cause}, which nothing in the history explains"


def what_is_skipped_for_a_block_came_due_in_it(history):
    blocks = blocked_spans(history)
    for run in (run for run in history.runs if run.cause in BARS):
        first, last = run.instant, run.missed_through or run.instant
        spans = blocks[run.tenant, run.cause]
        if not any(start - _PUBLISHING_S < first and last <= end + _STORING_S for start, end in spans):
            yield f"{run.id} is skipped as {run.cause}, and no such block lasted from {first} through {last}"


def verify_agrees(history):
    yield from (f"duecourse verify: {finding}" for finding in history.verify_findings)
