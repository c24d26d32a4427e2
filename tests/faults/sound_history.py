"""A small history that keeps every promise, for tests to break. Its times are seconds from 0.

`tick` is an event schedule: created at 0.5, edited at 2 on the dot, paused from 4.5 to 8.5, missed at 10 and 12, and
deleted at 14.5. `job` reports its outcomes under `skip`: its first run needs a retry, the second is skipped, the third
is a dead letter, and a manual one succeeds while it is paused.
"""

from tests.faults.checks.events import DEAD_LETTER, FAILED, STARTED, SUCCEEDED, TRIGGERED
from tests.faults.checks.usage import usage_of_history
from tests.faults.history import (
    Attempt,
    Command,
    Event,
    Fault,
    History,
    Pause,
    Rejection,
    Report,
    Request,
    Run,
    Schedule,
    Standing,
    Version,
    Write,
    Written,
)

TENANT = "acme"
_TERMS = {"late_after_s": 1, "missed_policy": "skip", "overlap_policy": "allow", "attempt_budget": 2}


def _write(kind, name, at, body=None, key=None, **answer):
    return Write(kind, TENANT, name, body, key, at - 0.05, at + 0.05, (200,), answer)


def _put(name, at, revision, recurrence, **terms):
    body = _TERMS | terms | {"recurrence": recurrence, "payload": {"revision": revision}}
    return _write("put", name, at, body, id=name, version=revision)


def _run(schedule, instant, version=1, **fields):
    action, at = "event" if schedule == "tick" else "http", instant + 0.01
    run = Run(
        f"{schedule}@{instant}",
        TENANT,
        schedule,
        version,
        action,
        instant,
        0,
        "succeeded",
        None,
        at,
        at,
        at,
        at,
        None,
        0,
        None,
    )
    return run._replace(**fields)


def _skipped(schedule, instant, cause, **fields):
    return _run(schedule, instant, state="skipped", cause=cause, started_at=None, delivered_at=None, **fields)


def _event(kind, schedule, at, version=1, run=None):
    event_id = f"{run or schedule}/{kind.rpartition('.')[2]}"
    topic, key = ("dlq", None) if kind == DEAD_LETTER else ("events", TENANT)
    payload = {"revision": version} if kind == TRIGGERED else None
    return Event(event_id, kind, topic, 0, key, TENANT, f"md5 of {event_id}", at, schedule, version, run, payload)


def sound_history():
    history = History(
        quotas={TENANT: {"quota_dispatch_per_s": 2, "quota_inflight": 1}}, healed=15, drained=16, ended=20
    )
    _add_schedules(history)
    _add_runs(history)
    _add_events(history)
    history.published = [
        Standing("other", "status", (2,), "suspended", 2),
        Standing("other", "status", (3,), "active", 3),
        Standing("other", "status", (1,), "suspended", 4),
    ]
    history.projected = history.published[:2]
    history.faults = [
        Fault("sigkill", "worker", 2, 12, "it ended", taken_over_at=11),
        Fault("outage", "kafka", 1.5, 5, "no broker listened", serving_at=5),
    ]
    _add_timers(history)
    history.usage = dict(usage_of_history(history))
    return history


def _add_timers(history):
    """`moved` is pushed back in time, and `late` is cancelled too late. `far` is run by hand, and cancelled."""
    sent = [("moved", "put", 5, 1), ("moved", "put", 9, 2), ("late", "put", 3, 1), ("late", "delete", None, 2.5)]
    sent += [("far", kind, 99 if kind == "put" else None, 1) for kind in ("put", "run", "invalid", "delete")]
    history.commands = [
        Command(f"{name}/{number}", kind, TENANT, name, instant, at)
        for number, (name, kind, instant, at) in enumerate(sent)
    ]
    history.commands.append(history.commands[0]._replace(stored_at=8))
    history.rejections = [Rejection("far/6", "far")]
    timers = history.timers = History()
    timers.schedules = [Schedule(name, TENANT, name, at) for name, at in [("moved", None), ("late", 4), ("far", 2)]]
    timers.versions = [Version("moved", 1, 1), Version("moved", 2, 2), Version("late", 1, 1), Version("far", 1, 1)]
    timers.runs = [_run("moved", 9, version=2), _run("late", 3), _run("far", 1, sequence=2)]
    timers.runs = [run._replace(action="event") for run in timers.runs]
    timers.events = [
        *(_event("schedule.created", name, 1) for name in ("moved", "late", "far")),
        _event("schedule.updated", "moved", 2, version=2),
        *(_event("schedule.deleted", name, 4) for name in ("late", "far")),
        *(
            _event(TRIGGERED, run.schedule, run.instant, version=run.version, run=run.id)._replace(
                payload={"command": put}
            )
            for run, put in zip(timers.runs, ["moved/1", "late/2", "far/4"], strict=True)
        ),
    ]
    timers.outbox = _written(timers.events)


def _written(events):
    return [Written(event.id, n, event.topic, event.digest, n, f"{n}:{n}:") for n, event in enumerate(events)]


def _add_schedules(history):
    history.writes = [
        _put("tick", 0.5, 1, {"cron": "*/1 * * * * *"}),
        _put("tick", 2, 2, {"cron": "*/2 * * * * *"}),
        _write("pause", "tick", 4.5),
        _write("resume", "tick", 8.5),
        _write("delete", "tick", 14.5),
        _put("job", 4.6, 1, {"every": "PT2S", "anchor": "1970-01-01T00:00:01Z"}, overlap_policy="skip"),
        _write("pause", "job", 10.5),
        _write("run", "job", 11.2, key="once", id="job@11"),
        _write("run", "job", 11.4, key="once", id="job@11"),
    ]
    history.schedules = [Schedule("tick", TENANT, "tick", 14.5), Schedule("job", TENANT, "job", None)]
    history.versions = [Version("tick", 1, 0.5), Version("tick", 2, 2), Version("job", 1, 4.6)]
    history.pauses = [Pause("tick", 4.5, 8.5, False, None), Pause("job", 10.5, None, False, None)]


def _add_runs(history):
    history.runs = [
        _run("tick", 1),
        _run("tick", 2),
        _run("tick", 4, version=2),
        _skipped("tick", 10, "missed", version=2, missed_through=12, decided_at=13.5),
        _run("tick", 14, version=2),
        _run("job", 5, attempts=2, delivered_at=5.6, finished_at=8, outcome="succeeded"),
        _skipped("job", 7, "overlap"),
        _run("job", 9, attempts=2, state="failed", cause="attempts_exhausted", delivered_at=None, finished_at=9.6),
        _run(
            "job", 11, sequence=2, attempts=1, started_at=11.3, delivered_at=11.4, finished_at=12, outcome="succeeded"
        ),
    ]
    tries = [("job@5", 1, 5.01, False), ("job@5", 2, 5.5, True), ("job@9", 1, 9.01, False), ("job@9", 2, 9.5, False)]
    for run, n, at, accepted in [*tries, ("job@11", 1, 11.3, True)]:
        history.attempts.append(Attempt(run, n, at, at + 7, at + 0.1, "delivered" if accepted else "http_error"))
        history.requests.append(Request("http", run, n, {"revision": 1}, at + 0.05, accepted))
    history.dead_letters = ["job@9"]
    history.reports = [Report("job@5", "succeeded", 7.9, (None, 200)), Report("job@11", "succeeded", 11.9, (200,))]


def _add_events(history):
    durable = [
        _event("schedule.created", "tick", 0.5),
        _event(TRIGGERED, "tick", 1, run="tick@1"),
        _event("schedule.updated", "tick", 2, version=2),
        _event(TRIGGERED, "tick", 2, run="tick@2"),
        _event(TRIGGERED, "tick", 4, version=2, run="tick@4"),
        _event("schedule.paused", "tick", 4.5, version=2),
        _event("schedule.created", "job", 4.6),
        _event("schedule.resumed", "tick", 8.5, version=2),
        _event(FAILED, "job", 9.6, run="job@9"),
        _event(DEAD_LETTER, "job", 9.6, run="job@9"),
        _event("schedule.paused", "job", 10.5),
        _event(TRIGGERED, "tick", 14, version=2, run="tick@14"),
        _event("schedule.deleted", "tick", 14.5, version=2),
    ]
    history.outbox = _written(durable)
    best_effort = [_event(STARTED, "job", 5, run="job@5"), _event(SUCCEEDED, "job", 8, run="job@5")]
    history.events = [*durable, durable[1], *best_effort]
