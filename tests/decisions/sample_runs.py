"""Runs in each stage, reached through their own transitions."""

from datetime import timedelta

from scheduler.decisions.run import Run
from scheduler.ids import SCHEDULED
from tests.decisions.schedules import at, version

NOW = at("09:00")

_PATHS = {
    "new": (),
    "blocked": (lambda run: run.enqueue(blocked=True),),
    "ready": (Run.enqueue,),
    "sending": ("ready", lambda run: run.note_start("worker", NOW), lambda run: run.begin_attempt(after(35))),
    "working": ("sending", lambda run: run.heartbeat(NOW)),
    "succeeded": ("working", lambda run: run.report("succeeded", NOW)),
    "failed": ("sending", lambda run: run.fail("rejected", NOW)),
    "unknown": ("working", lambda run: run.time_out(NOW)),
    "cancelled": ("ready", lambda run: run.cancel("requested", NOW)),
    "skipped": (lambda run: run.skip("overlap", NOW),),
}
STAGES = tuple(_PATHS)


def after(seconds):
    return NOW + timedelta(seconds=seconds)


def version_with(**options):
    defaults = {"action": "http", "target_id": "target-id", "target_name": "hook"}
    return version(**(defaults | options))


def run_in(stage, **options):
    """Return a run of a webhook schedule with these options."""
    run = Run(version_with(**options), NOW, SCHEDULED, 0, NOW)
    for step in _PATHS[stage]:
        if isinstance(step, str):
            run = run_in(step, **options)
        else:
            step(run)
    assert run.stage == stage
    return run
