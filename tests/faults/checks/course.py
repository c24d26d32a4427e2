"""The faults themselves, and the recovery from them."""

import math

TAKEOVER_WITHIN_S = 15
_STOPPING = (
    "sigkill",
    "sigterm",
    "sigstop",
    "sigstop_in_transaction",
    "sigkill_before_instant",
    "sigstop_before_instant",
)


def every_fault_took_effect(history):
    if not history.faults:
        yield "no fault was injected"
    for fault in history.faults:
        if not fault.proof:
            yield f"the {fault.kind} of {fault.component} at {fault.began} never took effect"


def takeovers(history):
    """Each fault that stopped a process, and the seconds until its partitions and locks had passed on.

    Nothing can pass on while Postgres is down, so a crash or a failover in that time restarts the count at its end.
    """
    crashes = [fault for fault in history.faults if fault.kind in ("crash", "failover")]
    for fault in history.faults:
        if fault.kind in _STOPPING:
            done = fault.taken_over_at or math.inf
            start = max([fault.began, *(crash.ended for crash in crashes if crash.began < done)])
            yield fault, max(0, done - start)


def takeover_is_prompt(history):
    for fault, took_s in takeovers(history):
        if took_s > TAKEOVER_WITHIN_S:
            yield f"the takeover after the {fault.kind} of {fault.component} at {fault.began} took {took_s:.1f} s"


def work_goes_on_without_kafka(history):
    for outage in (fault for fault in history.faults if fault.kind == "outage"):
        if not any(w.acknowledged and outage.began < w.began and w.ended < outage.ended for w in history.writes):
            yield f"the API took no write in the Kafka outage at {outage.began}"
        if not any(
            run.sequence == 0 and outage.began < run.instant <= run.decided_at < outage.ended for run in history.runs
        ):
            yield f"the tick decided nothing in the Kafka outage at {outage.began}"


def backlogs_drain(history):
    yield from (f"never drained: {name}, {count:,}" for name, count in history.backlog.items())
    yield from (f"{run.id} is still {run.state}" for run in history.runs if run.state in ("pending", "running"))


def processes_end_only_when_told(history):
    yield from history.bad_exits


def the_suite_did_all_its_work(history):
    yield from history.errors
