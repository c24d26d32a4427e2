"""The suite's own idea of when a schedule is due. It shares no code with the product.

An instant at the very moment of a change belongs to the time before it.
"""

import math
import re
from datetime import datetime

from tests.faults.history import grouped


def instants(recurrence, after, through):
    """For `every` in seconds, and for `*/n * * * * *` where n divides 60."""
    if "every" in recurrence:
        period = int(re.fullmatch(r"PT(\d+)S", recurrence["every"])[1])
        anchor = int(datetime.fromisoformat(recurrence["anchor"]).timestamp())
    else:
        period, anchor = int(re.fullmatch(r"\*/(\d+)( \*){5}", recurrence["cron"])[1]), 0
    seconds = range(math.floor(after) + 1, math.floor(through) + 1)
    return [second for second in seconds if (second - anchor) % period == 0]


def due_instants(history):
    """By schedule id: each instant that was due, and the number of the version that governed it."""
    definitions = history.definitions()
    versions, pauses = grouped(history.versions, "schedule"), grouped(history.pauses, "schedule")
    due = {}
    for schedule in history.schedules:
        own = versions[schedule.id]
        ends = [version.effective_at for version in own[1:]] + [schedule.deleted_at or history.ended]
        governed = due[schedule.id] = {}
        for version, end in zip(own, ends, strict=True):
            if definition := definitions.get((schedule.id, version.number)):
                governed |= dict.fromkeys(instants(definition["recurrence"], version.effective_at, end), version.number)
        for pause in pauses[schedule.id]:
            for second in range(math.floor(pause.paused_at) + 1, math.floor(pause.resumed_at or history.ended) + 1):
                governed.pop(second, None)
    return due
