"""The commands that Kafka stored, against what became of their timers."""

from collections import Counter
from itertools import pairwise

from tests.faults.checks import events
from tests.faults.history import grouped

IN_TIME_S = 2  # the stated time before an instant by which a cancellation must be on the topic
KAFKA_AWAITED_S = 30  # the stated time without Kafka after which timers wait no longer
_READER_BACK_S = 30
_FIRST_ANSWER_S = 5  # how long a broker that has just started may still leave the reader without an answer


def _scripts(history):
    """By timer, the first copy of each of its commands, in order."""
    firsts = {}
    for command in history.commands:
        firsts.setdefault(command.id, command)
    return grouped(firsts.values(), "name")


def _firings(history, except_during=()):
    """By the id of a put, how many runs Kafka's events show for its instant."""
    left_out = {
        run.id
        for run in history.timers.runs
        if run.sequence or any(start < run.decided_at < end for start, end in except_during)
    }
    triggered = [event for event in history.timers.first_copies() if event.type == events.TRIGGERED]
    return Counter(event.payload["command"] for event in triggered if event.run not in left_out)


def each_command_takes_effect_once(history):
    timers, scripts = history.timers, _scripts(history)
    names = {schedule.id: schedule.name for schedule in timers.schedules}
    found = Counter((names[version.schedule], "put") for version in timers.versions)
    found.update((schedule.name, "delete") for schedule in timers.schedules if schedule.deleted_at)
    found.update((names[pause.schedule], "pause") for pause in timers.pauses)
    found.update((names[pause.schedule], "resume") for pause in timers.pauses if pause.resumed_at)
    found.update((names[run.schedule], "run") for run in timers.runs if run.sequence)
    found.update((rejection.name, "invalid") for rejection in history.rejections)
    sent = Counter((name, command.kind) for name, script in scripts.items() for command in script)
    for name, kind in sent | found:
        if sent[name, kind] != found[name, kind]:
            yield f"{name} was sent {sent[name, kind]} {kind} commands, and shows the effect of {found[name, kind]}"


def no_timer_fires_twice(history):
    yield from (f"the timer of {put} fired {count} times" for put, count in _firings(history).items() if count > 1)


def no_timer_cancelled_in_time_fires(history):
    """A later put cancels the instant too. Late in a long outage of Kafka, an unread command cancels nothing."""
    unheld = [
        (outage.began + KAFKA_AWAITED_S - IN_TIME_S, outage.serving_at + _READER_BACK_S)
        for outage in history.faults
        if outage.kind == "outage" and outage.serving_at + _FIRST_ANSWER_S - outage.began > KAFKA_AWAITED_S
    ]
    firings = _firings(history, unheld)
    for script in _scripts(history).values():
        changes = [command for command in script if command.kind in ("put", "delete")]
        for put, later in pairwise(changes):
            if firings[put.id] and later.stored_at < put.instant - IN_TIME_S:
                ahead_s = put.instant - later.stored_at
                yield f"the timer of {put.id} fired, though Kafka had the {later.kind} {ahead_s:.1f} s before"


def every_standing_timer_fires_at_its_instant(history):
    firings, scripts = _firings(history), _scripts(history)
    for *_, last in scripts.values():
        if last.kind == "put" and not firings[last.id]:
            yield f"the timer of {last.id} never fired"
    names = {schedule.id: schedule.name for schedule in history.timers.schedules}
    for run in history.timers.runs:
        instants = {command.instant for command in scripts[names[run.schedule]]}
        if not run.sequence and (run.instant not in instants or run.decided_at < run.instant):
            yield f"{run.id} ran early, or for an instant that no command set"


def timers_have_their_events(history):
    for check in (events.changes_have_their_events, events.runs_have_their_events, events.no_event_is_invented):
        yield from check(history.timers)
    yield from events.first_copies_are_in_order(history.timers)
