"""What a run did, in numbers. They also show which paths the load reached."""

from collections import Counter
from statistics import median

from tests.faults.checks.course import takeovers
from tests.faults.checks.events import BEST_EFFORT, STARTED


def figures(history):
    firsts = history.first_copies()
    best_effort = sum(event.type in BEST_EFFORT for event in firsts)
    started = sum(bool(run.started_at) for run in history.runs)
    outages = [fault.ended - fault.began for fault in history.faults if fault.kind == "outage"]
    lines = {
        "Seed": history.seed,
        "Under faults": f"{history.healed - history.began:.0f} s",
        "Faults": _tally(f"{fault.component} {fault.kind}" for fault in history.faults),
        "Longest Kafka outage": f"{max(outages, default=0):.0f} s",
        "Schedules": f"{len(history.schedules):,}",
        "Runs by action": _tally(run.action for run in history.runs),
        "Runs by end": _tally(run.cause or run.state for run in history.runs),
        "Runs backfilled": f"{sum(run.sequence == 1 for run in history.runs):,}",
        "Runs redriven": f"{sum(run.redrives > 0 for run in history.runs):,}",
        "Dead letters": f"{len(history.dead_letters):,}",
        "Pauses": _tally(pause.reason if pause.by_system else "owner" for pause in history.pauses),
        "Pauses with an end": f"{sum(bool(pause.until) for pause in history.pauses):,}",
        "Bulk jobs": f"{len({write.key for write in history.writes if write.kind in ('pause', 'resume')} - {None}):,}",
        "Attempts": _tally(attempt.result or "no result" for attempt in history.attempts),
        "Requests at targets": _tally(request.action for request in history.requests),
        "API writes": _tally(write.kind for write in history.writes),
        "API writes that were repeated": f"{sum(write.repeated for write in history.writes):,}",
        "Reported outcomes": f"{len(history.reports):,}",
        "Commands": _tally(command.kind for command in history.commands),
        "Commands that were repeats": f"{len(history.commands) - len({each.id for each in history.commands}):,}",
        "Timers decided after the instant": _spread(
            [run.decided_at - run.instant for run in history.timers.runs if not run.sequence]
        ),
        "Platform events": f"{len(history.published):,}",
        "Blocks that were checked": f"{len(history.blocks):,}",
        "Outbox events": f"{len(history.outbox):,}",
        "Best-effort events": f"{best_effort:,}",
        "Repeats on Kafka": f"{len(history.events) - len(firsts):,}",
        "Starts announced": f"{sum(event.type == STARTED for event in firsts):,} of {started:,}",
        "Decision after the instant": _spread(
            [run.decided_at - run.instant for run in history.runs if not run.sequence]
        ),
        "Runs decided early": f"{sum(run.decided_at == run.instant for run in history.runs):,}",
    }
    by_fault = {}
    for fault, took_s in takeovers(history):
        if fault.component == "worker" or fault.kind == "sigstop_in_transaction":
            by_fault.setdefault(f"Takeover, {fault.component} {fault.kind}", []).append(took_s)
    lines |= {name: _spread(seconds) for name, seconds in sorted(by_fault.items())}
    lines["Drained after the last fault"] = f"{history.drained - history.healed:.1f} s"
    return "\n".join(f"{name}: {value}" for name, value in lines.items())


def _tally(names):
    counts = Counter(names)
    return f"{counts.total():,} (" + ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())) + ")"


def _spread(seconds):
    return f"median {median(seconds):.2f} s, at most {max(seconds):.2f} s" if seconds else "none"
