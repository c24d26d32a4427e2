"""The suite's own idea of when a schedule is due. It shares no code with the product.

An instant at the very moment of a change belongs to the time before it.
"""

import math
import re
from collections import defaultdict
from datetime import datetime

from tests.faults.history import grouped

# For each cause of a block, the projection and the value that make it.
BARS = {
    "tenant_suspended": ("status", "suspended"),
    "not_entitled": ("entitlement", False),
    "quota_exceeded": ("verdict", "exceeded"),
}


def _seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def instants(recurrence, after, through):
    """For `at`, `every` in seconds, `*/n * * * * *` where n divides 60, and an rrule that fires each second."""
    if "at" in recurrence:
        return [instant for instant in [_seconds(recurrence["at"])] if after < instant <= through]
    if "every" in recurrence:
        period, anchor = int(re.fullmatch(r"PT(\d+)S", recurrence["every"])[1]), _seconds(recurrence["anchor"])
    elif "rrule" in recurrence:
        period, anchor = 1, 0  # its EXDATEs come after the run has ended
    else:
        period, anchor = int(re.fullmatch(r"\*/(\d+)( \*){5}", recurrence["cron"])[1]), 0
    first = math.floor(after) + 1
    return list(range(first + (anchor - first) % period, math.floor(through) + 1, period))


def is_asked_for(moment, writes):
    """Whether one of the writes was under way at that moment."""
    return moment is not None and any(write.began <= moment <= write.ended for write in writes)


def caught_up_pauses(history):
    """Return the pauses that a resume with `catch_up` ended, and the system's that those had replaced."""
    resumes = grouped([w for w in history.writes if w.kind == "resume" and w.body and w.body["catch_up"]], "name")
    pauses, found = grouped(history.pauses, "schedule"), set()
    for schedule in history.schedules:
        own = [write for write in resumes[schedule.name] if write.tenant == schedule.tenant]
        own = [write for write in own if write.acknowledged or write.repeated]
        replaced_at = None
        for pause in reversed(pauses[schedule.id]):
            if is_asked_for(pause.resumed_at, own) or (replaced_at and pause.resumed_at == replaced_at):
                found.add(pause)
            replaced_at = pause.paused_at if pause in found else None
    return found


def due_instants(history):
    """By schedule id: each instant that was due, and the number of the version that governed it.

    The owner's pause and the breaker's take away their instants, unless they are caught up. They never take a one-off.
    """
    definitions, caught_up = history.definitions(), caught_up_pauses(history)
    versions, pauses = grouped(history.versions, "schedule"), grouped(history.pauses, "schedule")
    due = {}
    for schedule in history.schedules:
        own = versions[schedule.id]
        ends = [version.effective_at for version in own[1:]] + [schedule.deleted_at or history.ended]
        stops = [
            (pause.paused_at, pause.lasts_through)
            for pause in pauses[schedule.id]
            if pause not in caught_up and (not pause.by_system or pause.reason == "breaker")
        ]
        governed = due[schedule.id] = {}
        for version, end in zip(own, ends, strict=True):
            if definition := definitions.get((schedule.id, version.number)):
                recurrence = definition["recurrence"]
                if "at" in recurrence:  # it may have passed while its write was repeated
                    named = instants(recurrence, -math.inf, end)
                else:
                    named = instants(recurrence, version.effective_at, end)
                    named = [instant for instant in named if not any(a < instant <= b for a, b in stops)]
                governed |= dict.fromkeys(named, version.number)
    return due


def backfilled_instants(own, definitions, write):
    """Return the instants in a backfill's range. It ignores pauses, and the first version reaches back for ever.

    `own` are the schedule's versions.
    """
    changes = [version.effective_at for version in own[1:]]
    after, through = _seconds(write.body["from"]) - 1, _seconds(write.body["to"])
    return [
        instant
        for version, start, end in zip(own, [after, *changes], [*changes, through], strict=True)
        if (definition := definitions.get((version.schedule, version.number)))
        for instant in instants(definition["recurrence"], max(start, after), min(end, through))
    ]


def blocked_spans(history):
    """Return, by tenant and cause, each span from when the platform published a block until its end was stored."""
    published = {standing[:4]: standing.at for standing in reversed(history.published)}
    causes = {bar: cause for cause, bar in BARS.items()}
    steps_ended = [fault.ended for fault in history.faults if fault.kind == "clock_step"]

    def stored_by(state):
        """A time that a stepped clock gave is replaced by the end of that step."""
        sent = published.get(state[:4], state.at)
        if sent <= state.at <= history.ended:
            return state.at
        return min((ended for ended in steps_ended if ended >= sent), default=state.at)

    spans = defaultdict(list)
    for (tenant, projection), states in grouped(history.projected, "tenant", "projection").items():
        ends = [stored_by(state) for state in states[1:]] + [math.inf]
        for before, state, end in zip([None, *states], states, ends, strict=False):
            if cause := causes.get((projection, state.value)):
                own = spans[tenant, cause]
                start = own.pop()[0] if before and before.value == state.value else published.get(state[:4], state.at)
                own.append((start, end))
    return spans
