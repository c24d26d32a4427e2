"""Kafka against Postgres: against the facts that events tell of, and against the outbox rows that were committed."""

import math
from bisect import bisect, insort
from collections import Counter

from tests.faults.history import grouped
from tests.faults.model import caught_up_pauses

TRIGGERED, FAILED, DEAD_LETTER = "schedule.triggered", "schedule.run.failed", "schedule.delivery.exhausted"
STARTED, SUCCEEDED, SKIPPED = "schedule.run.started", "schedule.run.succeeded", "schedule.run.skipped"
BEST_EFFORT = (STARTED, SUCCEEDED, SKIPPED)


def changes_have_their_events(history):
    expected = Counter()
    for version in history.versions:
        expected[version.schedule, "created" if version.number == 1 else "updated", version.number] += 1
    expected.update((schedule.id, "deleted", None) for schedule in history.schedules if schedule.deleted_at)
    beginnings = {(pause.schedule, pause.paused_at) for pause in history.pauses}
    deleted_at = {schedule.id: schedule.deleted_at for schedule in history.schedules}
    for pause in history.pauses:
        expected[pause.schedule, "paused", None] += 1
        expected[pause.schedule, "disabled_auto", None] += pause.by_system and pause.reason == "breaker"
        if pause.resumed_at:  # A user's pause replaces the system's, with no resume between them.
            has_ended = (pause.schedule, pause.resumed_at) not in beginnings
        else:  # A deletion announces an end that no worker has recorded yet, and leaves the row as it is.
            has_ended = (pause.until or math.inf) <= (deleted_at.get(pause.schedule) or 0)
        expected[pause.schedule, "resumed", None] += has_ended

    found = Counter()
    for event in history.first_copies():
        if event.run is None:
            kind = event.type.removeprefix("schedule.")
            found[event.schedule, kind, event.version if kind in ("created", "updated") else None] += 1
    for change in expected | found:
        if expected[change] != found[change]:
            yield f"schedule {change[0]} has {found[change]} {change[1]} events for {expected[change]} such changes"


def runs_have_their_events(history):
    events, deadlines = history.first_copies(), _deadlines(history)
    found = Counter((event.run, event.type) for event in events)
    backfilled = {(run.schedule, run.instant) for run in history.runs if run.sequence == 1}
    caught_up = grouped(caught_up_pauses(history), "schedule")
    for run in history.runs:
        owed = set(_owed(run))
        if run.id in deadlines and run.sequence == 0:
            skipped = run.state == "skipped" and (run.schedule, run.instant) not in backfilled
            late = run.state == "succeeded" and not run.redrives and run.finished_at >= deadlines[run.id]
            asked_for = any(run.instant <= pause.resumed_at for pause in caught_up[run.schedule])
            if skipped or (late and not asked_for) or run.cause == "replaced":
                owed.add(FAILED)
        for kind in sorted(owed):
            if not 1 <= found[run.id, kind] <= (1 if kind == TRIGGERED else 1 + run.redrives):
                yield f"{run.id} is {run.state} and has {found[run.id, kind]} {kind} events"


def _deadlines(history):
    """By run id, where the run's version has a `deadline_s`: that long after its instant."""
    definitions = history.definitions()
    return {
        run.id: run.instant + deadline_s
        for run in history.runs
        if (deadline_s := definitions.get((run.schedule, run.version), {}).get("deadline_s"))
    }


def _owed(run):
    if run.action == "event" and run.started_at:
        yield TRIGGERED
    if run.state in ("failed", "unknown"):
        yield FAILED
    was_delivered = run.cause == "reported" or (run.cause == "deadline_exceeded" and run.delivered_at)
    if run.state == "failed" and not was_delivered:
        yield DEAD_LETTER


def _allowed(run, deadline):
    yield from _owed(run)
    if deadline and (run.state == "skipped" or run.cause == "replaced" or (run.finished_at or math.inf) >= deadline):
        yield from (FAILED, DEAD_LETTER)
    if run.outcome:  # a late report corrects a run whose failure was announced
        yield from (FAILED, DEAD_LETTER)
    if run.redrives:
        yield from (FAILED, DEAD_LETTER, SKIPPED)
    if run.started_at:
        yield STARTED
    if run.state == "succeeded":
        yield SUCCEEDED
    if run.state in ("skipped", "cancelled"):
        yield SKIPPED


def outbox_events_arrive(history):
    arrived = {(event.id, event.topic, event.digest) for event in history.events}
    for row in history.outbox:
        if (row.id, row.topic, row.digest) not in arrived:
            yield f"the outbox event {row.id} did not arrive as it was written"


def first_copies_are_in_order(history):
    rows = {row.id: row for row in history.outbox}
    keyed = [event for event in history.first_copies() if event.topic == "events"]
    for tenant, events in grouped(keyed, "tenant").items():
        if len({event.partition for event in events}) > 1 or any(event.key != tenant for event in events):
            yield f"the events of {tenant} are not all on one partition under its key"
            continue
        ahead = []
        for row in (rows[event.id] for event in events if event.id in rows):
            # Only a row with a higher number can have been written after this one.
            for other in ahead[bisect(ahead, row.number, key=_number) :]:
                if other.transaction == row.transaction or _had_committed(row.transaction, other.snapshot):
                    yield f"{other.id} of {tenant} overtook {row.id}"
                    break
            insort(ahead, row, key=_number)


def _number(row):
    return row.number


def _had_committed(transaction, snapshot):
    """A snapshot reads `oldest running:first unfinished:those running`."""
    _, first_unfinished, running = snapshot.split(":")
    return transaction < int(first_unfinished) and str(transaction) not in running.split(",")


def repeats_are_identical(history):
    digests = {}
    for event in history.events:
        if digests.setdefault(event.id, event.digest) != event.digest:
            yield f"a repeat of {event.id} differs from its first copy"


def no_event_is_invented(history):
    written, runs = {row.id for row in history.outbox}, {run.id: run for run in history.runs}
    deadlines = _deadlines(history)
    for event in history.first_copies():
        run = runs.get(event.run)
        if event.type not in BEST_EFFORT and event.id not in written:
            yield f"{event.type} {event.id} was never committed to the outbox"
        elif event.run and not (
            run and event.type in _allowed(run, deadlines.get(run.id)) and event.version == run.version
        ):
            yield f"{event.type} {event.id} does not match the database, which has {run}"


def no_success_precedes_its_start(history):
    succeeded = set()
    for event in history.first_copies():
        if event.type == SUCCEEDED:
            succeeded.add(event.run)
        elif event.type == STARTED and event.run in succeeded:
            yield f"the success of {event.run} precedes its start"
