"""The tick's decision for one schedule: a run for each due instant, and where the schedule stands afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import get_args

from scheduler.decisions.missed import last_from, lost_through
from scheduler.decisions.overlap import MAX_WAITING, OpenRuns, admit, is_spared
from scheduler.decisions.position import Position, advance, defer, end_deferral, resume_point
from scheduler.decisions.runs import Run, jittered
from scheduler.decisions.standing import Standing
from scheduler.decisions.timeline import LONG_AGO, NEVER, TICK, Due, Timeline
from scheduler.decisions.versions import Rules
from scheduler.ids import SCHEDULED
from scheduler.recurrence import Calendar, load_zone
from schemas.vocabulary import MissedPolicy, SkipCause, TenantBar

# Catch-up adds runs only while fewer than this many of the schedule's runs wait. That leaves room in its backlog,
# and lets all but a long catch-up move into the paced lane at once, out of the way of the schedule's next instants.
CATCH_UP_WAITING = MAX_WAITING // 2

MOST_INSTANTS_A_PLAN = 20

_BARS: dict[str | None, TenantBar] = {bar: bar for bar in get_args(TenantBar)}


@dataclass(slots=True)
class Situation:
    """What holds for all of one tenant's schedules in one batch."""

    now: datetime
    tenant: Standing
    calendars: Mapping[str, Calendar] = field(default_factory=dict)
    may_catch_up: bool = True
    may_deliver: bool = True  # false while dispatch is held or the outbox is full


@dataclass(slots=True)
class Plan:
    runs: list[Run]
    replaces_open_runs: bool = False
    moved: bool = False  # the due row has changed, and must be saved


def plan_tick(position: Position, timeline: Timeline, others: OpenRuns, situation: Situation, limit: int) -> Plan:
    """Decides up to `limit` instants, and moves `position` past them."""
    return _Planner(position, timeline, others, situation, Plan([])).run(limit)


@dataclass(slots=True)
class _Planner:
    position: Position
    timeline: Timeline
    others: OpenRuns
    situation: Situation
    plan: Plan

    def run(self, limit: int) -> Plan:
        position, plan, now = self.position, self.plan, self.situation.now
        stood_at = position.next_instant
        if position.deferred_after:
            # A resume that left the rest to the tick has noted when the deferral ended.
            ended_at = max(stood_at - TICK, position.deferred_through or LONG_AGO)
            due, plan.moved = end_deferral(position, self.timeline, ended_at), True
        else:
            due = resume_point(position, self.timeline)
        while due and due.instant <= now and len(plan.runs) < limit:
            run = Run(due.span.version, due.instant, SCHEDULED, position.next_offset_s, due.instant)
            run.tzdata_version = position.tzdata_version
            if not self._decide(run, due):
                break
            self._add(run)
            due = self._move_past(run)
        if position.catch_up_through:
            self._follow_long_catch_up(limit)
        plan.moved = plan.moved or bool(plan.runs) or position.next_instant != stood_at
        return plan

    @property
    def _bar(self) -> TenantBar | None:
        """What blocks the tenant, unless the owner has stopped the schedule: then nothing is left to wait for."""
        bar = self.situation.tenant.bar
        return bar if bar and not self.timeline.stopped_by_owner else None

    def _decide(self, run: Run, due: Due) -> bool:
        """Skips, cancels, delivers or queues the run. Returns False if its instant must wait undecided."""
        rules, position = run.version.rules, self.position
        deferred = position.deferred_through is not None and run.instant <= position.deferred_through
        late = (self.situation.now - run.instant).total_seconds() > rules.late_after_s
        if not (late or deferred or self._bar):
            if self.others.waiting >= MAX_WAITING and self._missed_policy(run, late=False) == "all":
                self._wait_for_room()  # its owner wants every instant, so a full backlog drops none
                return False
            behind = rules.overlap_policy != "allow" and self._is_behind(run, due)
            self._admit(run, takes_turn=behind or self._is_replayed(run.instant))
            return True
        if rules.is_one_off and self._end_if_unwanted(run):
            return True
        policy = self._missed_policy(run, late=late)
        if last := self._lost_through(due, policy, deferred=deferred, late=late):
            cause = _BARS.get(position.deferred_for) if deferred else None if late else self._bar
            self._end_lost(run, last, cause or "missed")
            return True
        if self._must_wait(policy):
            return False
        # Instants that came due during a long catch-up are no part of it, or it would never end.
        catching_up = run.instant <= (position.catch_up_through or NEVER)
        run.paced = catching_up and self.situation.tenant.catchup_rate_pct > 0
        self._admit(run, takes_turn=catching_up and (policy == "all" or deferred))
        return True

    def _is_behind(self, run: Run, due: Due) -> bool:
        """Whether this on-time instant is the end of an outage under `all`, which then paces it like the rest."""
        others, situation = self.others, self.situation
        run.paced = (
            run.version.rules.missed_policy == "all"
            and others.total == others.backfilled + others.catching_up
            and situation.tenant.catchup_rate_pct > 0
            and self.position.catch_up_through is None
            and (due.span.next_after(due.instant) or NEVER) <= situation.now
        )
        return run.paced

    def _is_replayed(self, instant: datetime) -> bool:
        return self.position.replay_through is not None and instant <= self.position.replay_through

    def _missed_policy(self, run: Run, *, late: bool) -> MissedPolicy:
        rules = run.version.rules
        if self._is_replayed(run.instant):
            return "all"
        if late and not self.situation.tenant.catchup_rate_pct:
            return "skip"  # with no share of the rate, a missed instant would hold its schedule back for good
        return "all" if rules.is_one_off and rules.missed_policy == "latest" else rules.missed_policy

    def _lost_through(self, due: Due, policy: MissedPolicy, *, deferred: bool, late: bool) -> datetime | None:
        """Return the end of the stretch of lost instants that starts at `due` and has one cause, if `due` is lost."""
        position, situation = self.position, self.situation
        if self._is_replayed(due.instant):
            return None
        late_before = situation.now - timedelta(seconds=due.version.rules.late_after_s)
        deferred_before = position.deferred_through + TICK if deferred and position.deferred_through else None
        last = lost_through(
            due,
            self.timeline,
            policy,
            missed_before=situation.now + TICK if self._bar else max(late_before, deferred_before or late_before),
            now=situation.now,
            calendars=situation.calendars,
            runs_counted=position.runs_counted,
        )
        ends_before = deferred_before or (late_before if late else NEVER)
        if position.ahead_through and position.catch_up_through:
            ends_before = min(ends_before, position.catch_up_through + TICK)
        return last_from(due, ends_before) if last and last >= ends_before else last

    def _end_lost(self, run: Run, last: datetime, cause: SkipCause) -> None:
        rules, now = run.version.rules, self.situation.now
        if last == run.instant and self._is_excluded(run):
            run.end("skipped", "calendar", now)
        elif rules.is_one_off and rules.missed_policy != "skip":
            run.end("failed", "missed", now)
        else:
            run.missed_through = last if cause == "missed" or last > run.instant else None
            run.end("skipped", cause, now)

    def _must_wait(self, policy: MissedPolicy) -> bool:
        """Whether a missed instant that is to run must wait: for its tenant, the projections or room in the backlog."""
        position, now = self.position, self.situation.now
        if bar := self._bar:
            defer(position, bar)
            advance(position, self.timeline, now)
            self.plan.moved = True
            return True
        if not self.situation.may_catch_up:
            return True
        if policy != "all":
            return self.others.waiting >= MAX_WAITING
        if self.others.waiting < CATCH_UP_WAITING:
            return False
        self._wait_for_room()
        return True

    def _wait_for_room(self) -> None:
        """Marks where the catch-up ends, the first time that it does not fit in the backlog."""
        position = self.position
        if position.catch_up_through is None:
            late_before = self.situation.now - timedelta(seconds=self.timeline.current.rules.late_after_s)
            position.catch_up_through = max(
                late_before, position.next_instant, position.deferred_through or late_before
            )
            self.plan.moved = True

    def _move_past(self, run: Run) -> Due | None:
        position = self.position
        position.last_instant = last = run.missed_through or run.instant
        position.last_offset_s = run.utc_offset_s if last == run.instant else run.version.rules.offset_s(last)
        due = advance(position, self.timeline, last)
        if position.ahead_through and position.next_instant > (position.catch_up_through or NEVER):
            position.last_instant = last = position.ahead_through
            position.last_offset_s = self.timeline.version_at(last).rules.offset_s(last)
            position.catch_up_through = position.ahead_through = None
            due = advance(position, self.timeline, last)
        return due

    def _follow_long_catch_up(self, limit: int) -> None:
        """Decides new instants ahead of a catch-up that does not fit in the backlog, so that they run on time.

        Runs that take turns or are counted must be decided in order. They wait, and are then no longer paced.
        """
        position, situation = self.position, self.situation
        if position.next_instant > situation.now and not position.ahead_through and not position.deferred_after:
            position.catch_up_through = None
        if self._bar or not situation.may_catch_up or position.next_instant > (position.catch_up_through or NEVER):
            return
        if any(each.rules.overlap_policy != "allow" or each.rules.max_runs for each in self.timeline.versions):
            return
        while (after := position.ahead_through or position.catch_up_through) and len(self.plan.runs) < limit:
            due = self.timeline.next_after(after)
            if due is None or due.instant > situation.now or self.others.waiting >= MAX_WAITING:
                return
            rules = due.version.rules
            runs_until_s = max(rules.late_after_s, rules.catchup_horizon_s if rules.missed_policy == "all" else 0)
            if (situation.now - due.instant).total_seconds() > runs_until_s:
                return
            run = Run(due.version, due.instant, SCHEDULED, rules.offset_s(due.instant), due.instant)
            self._admit(run, takes_turn=False)
            self._add(run)
            position.ahead_through = due.instant

    def _add(self, run: Run) -> None:
        if run.state != "skipped":
            self.position.runs_counted += 1
            run.run_number = self.position.runs_counted
        self.plan.runs.append(run)

    def _is_excluded(self, run: Run) -> bool:
        rules = run.version.rules
        return bool(rules.calendars and excluding_calendar(rules, self.situation.calendars, run.instant))

    def _end_if_unwanted(self, run: Run) -> bool:
        """Ends a run that its owner has excluded, deleted or paused."""
        timeline, now = self.timeline, self.situation.now
        if self._is_excluded(run):
            run.end("skipped", "calendar", now)
        elif timeline.deleted_at:
            run.end("cancelled", "deleted", now)
        elif timeline.pauses and (timeline.stopped_by_owner or any(p.drops(run.instant) for p in timeline.pauses)):
            run.end("cancelled", "paused", now)
        else:
            return False
        return True

    def _admit(self, run: Run, *, takes_turn: bool) -> None:
        if self._end_if_unwanted(run):
            return
        rules, others, now = run.version.rules, self.others, self.situation.now
        run.due_at = jittered(run.version.trigger_id, run.instant, rules.jitter_s)
        match admit(rules.overlap_policy, others, requested=takes_turn, spares_catch_up=rules.missed_policy == "all"):
            case "overlap":
                run.end("skipped", "overlap", now)
                run.blocked_by = others.oldest
            case "backlog_full":
                run.end("skipped", "backlog_full", now)
            case "replace":
                self._replace_open_runs()
                enter(run, others, self.situation, blocked=others.total > 0)
            case admission:
                enter(run, others, self.situation, blocked=admission == "wait_turn")

    def _replace_open_runs(self) -> None:
        self.plan.replaces_open_runs = True
        for earlier in self.plan.runs:
            if earlier.is_open and not is_spared(earlier):
                earlier.end("cancelled", "replaced", self.situation.now)
        others = self.others
        others.total = others.waiting = others.blocked = others.spared
        others.catching_up = min(others.catching_up, others.spared)


def enter(run: Run, others: OpenRuns, situation: Situation, *, blocked: bool = False) -> None:
    """Delivers an `event` run on the spot when nothing could hold it back, and queues any other run."""
    rules, tenant, now = run.version.rules, situation.tenant, situation.now
    if (
        rules.action == "event"
        and rules.completion == "delivery"
        and situation.may_deliver
        and not others.total
        and run.due_at <= now
        and tenant.quota_dispatch_per_s is None
        and tenant.quota_inflight != 0
    ):
        run.started_at = run.delivered_at = now
        run.end("succeeded", None, now)
        return
    queue(run, blocked=blocked)
    others.add(run)


def queue(run: Run, *, blocked: bool) -> None:
    run.attempt_limit = run.attempt_count + run.version.rules.attempt_budget
    if blocked:
        run.wait_turn()
    else:
        run.wait_until(run.due_at)


def excluding_calendar(rules: Rules, calendars: Mapping[str, Calendar], instant: datetime) -> str | None:
    """A calendar that only a superseded version names may have been deleted since. It then excludes nothing."""
    zone = load_zone(rules.zone)
    return next((n for n in rules.calendars if n in calendars and calendars[n].excludes(instant, zone)), None)
