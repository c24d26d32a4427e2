"""No owed run vanishes: it was delivered, is a listed dead letter, or its owner's act or policy dropped it.

What is owed comes from the client's log and the model. A delivery counts only by the far end's own evidence, and a
run's stated cause only where the client's log or the schedule's definition bears it out.
"""

import math
from bisect import bisect_right

from tests.faults.checks.events import TRIGGERED
from tests.faults.history import grouped
from tests.faults.model import BARS, backfilled_instants, blocked_spans, caught_up_pauses, due_instants, is_asked_for

MOST_WAITING = 1000  # the stated limit of a schedule's backlog
_DAY_S = 86_400
_COMMIT_S = 5  # a transaction's times are read before it commits, by up to this much


def no_owed_run_vanishes(history):
    evidence = _Evidence(history)
    backfills = grouped(history.backfills, "schedule")
    for schedule in history.schedules:
        own = _Schedule(evidence, schedule)
        for instant in own.due:
            if not any(own.accounts_for(run, instant) for run in own.runs_at(instant)):
                yield f"instant {instant} of {schedule.name} is lost: {_told(own.runs_at(instant))}"
            elif schedule.deleted_at and not own.asked("delete") and not own.is_done_with(instant):
                yield f"{schedule.name} deleted itself, and its instant {instant} had not run"
        for write in own.asked("run"):
            run = evidence.runs.get(write.answer.get("id"))
            if write.acknowledged and not (run and own.accounts_for(run, run.instant)):
                yield f"the manual run {write.answer['id']} is lost: {_told([run] if run else [])}"
        stored = {backfill.id: backfill for backfill in backfills[schedule.id]}
        for write in own.asked("backfill"):
            if write.acknowledged:
                yield from own.lost_by_backfill(write, stored.get(write.answer["id"]))


def no_instant_runs_under_two_ids(history):
    delivered = _delivered(history)
    runs = [run for run in history.runs if run.sequence < 2 and run.id in delivered]
    for (schedule, instant), twins in grouped(runs, "schedule", "instant").items():
        if len(twins) > 1:
            yield f"instant {instant} of schedule {schedule} was delivered both as scheduled and by a backfill"


def _delivered(history):
    taken = {request.run for request in history.requests if request.accepted}
    return taken | {event.run for event in history.events if event.type == TRIGGERED}


def _told(runs):
    return "; ".join(f"{run.id} is {run.state} ({run.cause}) at {run.finished_at}" for run in runs) or "no record"


def _horizon_s(definition):
    return definition.get("catchup_horizon_s", (30 if definition["missed_policy"] == "latest" else 1) * _DAY_S)


class _Evidence:
    """The history, indexed."""

    def __init__(self, history):
        self.due = due_instants(history)
        self.definitions = history.definitions()
        self.delivered = _delivered(history)
        self.listed = set(history.dead_letters)
        self.blocks = blocked_spans(history)
        self.caught_up = caught_up_pauses(history)
        self.runs = {run.id: run for run in history.runs}
        self.runs_of = grouped(history.runs, "schedule")
        self.versions_of = grouped(history.versions, "schedule")
        self.pauses_of = grouped(history.pauses, "schedule")
        self.writes = grouped([w for w in history.writes if w.acknowledged or w.repeated], "tenant", "name", "kind")


class _Schedule:
    """Judges the runs of one schedule."""

    def __init__(self, evidence, schedule):
        self.due = sorted(evidence.due[schedule.id])
        self._evidence = evidence
        self._schedule = schedule
        self._runs = evidence.runs_of[schedule.id]
        pauses = evidence.pauses_of[schedule.id]
        self._pauses = [p for p in pauses if not p.by_system and is_asked_for(p.paused_at, self.asked("pause"))]
        self._breakers = [pause for pause in pauses if pause.by_system and pause.reason == "breaker"]
        deferring = [p for p in pauses if p in evidence.caught_up or (p.by_system and p not in self._breakers)]
        self._outages = [(pause.paused_at, pause.resumed_at or math.inf) for pause in deferring]
        self._blocks = [span for cause in BARS for span in evidence.blocks[schedule.tenant, cause]]
        self._deferrals = [(pause.paused_at, self._deferred_through(pause)) for pause in deferring]
        self._by_instant = {}
        for run in (run for run in self._runs if run.sequence < 2):
            last = run.missed_through or run.instant
            for instant in {run.instant, *self._due_within(run.instant, last)}:
                self._by_instant.setdefault(instant, []).append(run)

    def _deferred_through(self, pause):
        """A suspension ends when its tenant is active again, which is a little before each schedule is resumed."""
        resumed = pause.resumed_at or math.inf
        if not pause.by_system or pause.reason != "tenant_suspended":
            return resumed
        return min(resumed, max((end for start, end in self._blocks if start <= resumed), default=resumed))

    def asked(self, kind):
        return self._evidence.writes[self._schedule.tenant, self._schedule.name, kind]

    def runs_at(self, instant):
        return self._by_instant.get(instant, [])

    def is_done_with(self, instant):
        """It or a later run by hand was delivered, or its owner dismissed such a run's dead letter."""
        since = [run for run in self._runs if run.instant >= instant]
        return any(run.id in self._evidence.delivered or self._is_dismissed(run) for run in since)

    def accounts_for(self, run, instant):
        if run.id in self._evidence.delivered or run.id in self._evidence.listed or self._is_dismissed(run):
            return True
        definition = self._evidence.definitions.get((run.schedule, run.version))
        if definition is None:  # the answer to its write was lost, so the client cannot know the policy
            return run.state in ("skipped", "cancelled")
        match run.state, run.cause:
            case "cancelled", "deleted":
                return any(write.began <= run.finished_at for write in self.asked("delete"))
            case "cancelled", "paused":
                return self._a_pause_drops(run, definition)
            case "cancelled", "replaced":
                return self._is_replaced(run)
            case "skipped", "overlap":
                return self._overlap_drops(run, definition)
            case "skipped", "backlog_full":
                return self._open_beside(run) >= MOST_WAITING
            case "skipped", cause if cause == "missed" or cause in BARS:
                return self._is_missed(run, instant, definition) and self._policy_drops(run, instant, definition)
        return False

    def lost_by_backfill(self, write, backfill):
        """A backfill owes the instants of its range that had not started, unless a pause or a deletion cancels it."""
        name = self._schedule.name
        if backfill and backfill.state == "cancelled":
            if not is_asked_for(backfill.finished_at, self.asked("pause") + self.asked("delete")):
                yield f"a backfill of {name} was cancelled at {backfill.finished_at}, and nobody asked for that"
        elif not backfill or backfill.state != "done":
            yield f"the backfill of {name} that was started at {write.began} never ended"
        else:
            versions = self._evidence.versions_of[self._schedule.id]
            for instant in backfilled_instants(versions, self._evidence.definitions, write):
                runs = [
                    run
                    for run in self.runs_at(instant)
                    if run.state != "skipped" and (run.started_at or (run.finished_at or math.inf) >= write.began)
                ]
                runs += [run for run in self.runs_at(instant) if run.state == "failed"]
                if not any(self.accounts_for(run, instant) for run in runs):
                    yield f"a backfill of {name} lost instant {instant}: {_told(self.runs_at(instant))}"

    def _due_within(self, after, through):
        return self.due[bisect_right(self.due, after) : bisect_right(self.due, through)]

    def _is_dismissed(self, run):
        return run.state == "failed" and any(write.ended >= run.finished_at for write in self.asked("dismiss"))

    def _a_pause_drops(self, run, definition):
        """A resume with `catch_up` takes a pause back, so that only the missed policy can still drop its runs."""
        for pause in self._pauses + (self._breakers if "at" in definition["recurrence"] else []):
            ended = pause.lasts_through
            if pause.paused_at > run.finished_at or run.instant > ended:
                continue
            if pause.by_system and run.instant <= pause.paused_at:
                continue
            if pause not in self._evidence.caught_up:
                return True
            too_late = definition["missed_policy"] == "skip" or ended - run.instant > _horizon_s(definition)
            if too_late and not run.started_at:
                return True
        return False

    def _is_replaced(self, run):
        return any(
            self._evidence.definitions.get((other.schedule, other.version), {}).get("overlap_policy") == "replace"
            for other in self._runs
            if other.id != run.id and other.decided_at == run.finished_at
        )

    def _overlap_drops(self, run, definition):
        """The runs of a catch-up under `all` take turns."""
        late = run.decided_at - run.instant > definition["late_after_s"]
        deferred = any(start < run.instant <= end for start, end in self._deferrals)
        if definition["missed_policy"] == "all" and (late or deferred):
            return False
        return definition["overlap_policy"] in ("skip", "buffer_one") and self._open_beside(run) > 0

    def _open_beside(self, run):
        return sum(
            other.state != "skipped"
            and other.decided_at <= run.decided_at < (other.finished_at or math.inf) + _COMMIT_S
            for other in self._runs
        )

    def _is_missed(self, run, instant, definition):
        """It was decided late, or a block or a caught-up pause came before its decision."""
        return run.decided_at - instant > definition["late_after_s"] or any(
            start - _COMMIT_S <= run.decided_at and instant <= end + _COMMIT_S
            for start, end in self._outages + self._blocks
        )

    def _policy_drops(self, run, instant, definition):
        if definition["missed_policy"] == "skip":
            return True
        if "at" in definition["recurrence"]:
            return False  # beyond its horizon, a one-off is a dead letter
        superseded = definition["missed_policy"] == "latest" and self._is_followed(instant, run.decided_at)
        return superseded or run.decided_at - instant > _horizon_s(definition)

    def _is_followed(self, instant, by):
        return bisect_right(self.due, instant) < bisect_right(self.due, by)
