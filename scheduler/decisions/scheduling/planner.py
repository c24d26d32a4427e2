"""The tick's decision for one schedule: a run for each due instant, and where the schedule stands afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import get_args

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.due_row import DueRow, advance, defer, end_deferral, resume_point
from scheduler.decisions.scheduling.missed import last_from, lost_through
from scheduler.decisions.scheduling.overlap import MAX_WAITING, OpenRuns, admit, is_spared
from scheduler.decisions.scheduling.timeline import LONG_AGO, NEVER, ONE_MICROSECOND, Due, Timeline
from scheduler.decisions.spec import ScheduleSpec
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.ids import SCHEDULED
from scheduler.recurrence import Calendar, load_zone
from schemas.vocabulary import BlockedReason, MissedPolicy, SkipCause

# Catch-up adds runs only while fewer than this many of the schedule's runs wait. That leaves room in its backlog,
# and lets all but a long catch-up move into the paced lane at once, out of the way of the schedule's next instants.
CATCH_UP_WAITING = MAX_WAITING // 2

MOST_INSTANTS_A_PLAN = 20

_BLOCKED_REASONS: dict[str | None, BlockedReason] = {
    blocked_reason: blocked_reason for blocked_reason in get_args(BlockedReason)
}


@dataclass(slots=True)
class TickContext:
    """What holds for all of one tenant's schedules in one batch."""

    now: datetime
    tenant: TenantPolicy
    calendars: Mapping[str, Calendar] = field(default_factory=dict)
    may_catch_up: bool = True
    may_deliver: bool = True  # false while dispatch is held or the outbox is full


@dataclass(slots=True)
class Plan:
    runs: list[Run]
    replaces_open_runs: bool = False
    moved: bool = False  # the due row has changed, and must be saved


def plan_tick(due_row: DueRow, timeline: Timeline, others: OpenRuns, tick_context: TickContext, limit: int) -> Plan:
    """Decides up to `limit` instants, and moves `position` past them."""
    return _Planner(due_row, timeline, others, tick_context, Plan([])).run(limit)


@dataclass(slots=True)
class _Planner:
    due_row: DueRow
    timeline: Timeline
    others: OpenRuns
    tick_context: TickContext
    plan: Plan

    def run(self, limit: int) -> Plan:
        due_row, plan, now = self.due_row, self.plan, self.tick_context.now
        stood_at = due_row.next_instant
        if due_row.deferred_after:
            # A resume that left the rest to the tick has noted when the deferral ended.
            ended_at = max(stood_at - ONE_MICROSECOND, due_row.deferred_through or LONG_AGO)
            due, plan.moved = end_deferral(due_row, self.timeline, ended_at), True
        else:
            due = resume_point(due_row, self.timeline)
        while due and due.instant <= now and len(plan.runs) < limit:
            run = Run(due.span.version, due.instant, SCHEDULED, due_row.next_offset_s, due.instant)
            run.tzdata_version = due_row.tzdata_version
            if not self._decide(run, due):
                break
            self._add(run)
            due = self._move_past(run)
        if due_row.catch_up_through:
            self._follow_long_catch_up(limit)
        plan.moved = plan.moved or bool(plan.runs) or due_row.next_instant != stood_at
        return plan

    @property
    def _blocked_reason(self) -> BlockedReason | None:
        """What blocks the tenant, unless the owner has stopped the schedule: then nothing is left to wait for."""
        blocked_reason = self.tick_context.tenant.blocked_reason
        return blocked_reason if blocked_reason and not self.timeline.stopped_by_owner else None

    def _decide(self, run: Run, due: Due) -> bool:
        """Skips, cancels, delivers or queues the run. Returns False if its instant must wait undecided."""
        spec, due_row = run.version.spec, self.due_row
        deferred = due_row.deferred_through is not None and run.instant <= due_row.deferred_through
        late = (self.tick_context.now - run.instant).total_seconds() > spec.late_after_s
        if not (late or deferred or self._blocked_reason):
            if self.others.waiting >= MAX_WAITING and self._missed_policy(run, late=False) == "all":
                self._wait_for_room()  # its owner wants every instant, so a full backlog drops none
                return False
            behind = spec.overlap_policy != "allow" and self._is_behind(run, due)
            self._admit(run, takes_turn=behind or self._is_replayed(run.instant))
            return True
        if spec.is_one_off and self._end_if_unwanted(run):
            return True
        policy = self._missed_policy(run, late=late)
        if last := self._lost_through(due, policy, deferred=deferred, late=late):
            cause = _BLOCKED_REASONS.get(due_row.deferred_for) if deferred else None if late else self._blocked_reason
            self._end_lost(run, last, cause or "missed")
            return True
        if self._must_wait(policy):
            return False
        # Instants that came due during a long catch-up are no part of it, or it would never end.
        catching_up = run.instant <= (due_row.catch_up_through or NEVER)
        run.paced = catching_up and self.tick_context.tenant.catchup_rate_pct > 0
        self._admit(run, takes_turn=catching_up and (policy == "all" or deferred))
        return True

    def _is_behind(self, run: Run, due: Due) -> bool:
        """Whether this on-time instant is the end of an outage under `all`, which then paces it like the rest."""
        others, tick_context = self.others, self.tick_context
        run.paced = (
            run.version.spec.missed_policy == "all"
            and others.total == others.backfilled + others.catching_up
            and tick_context.tenant.catchup_rate_pct > 0
            and self.due_row.catch_up_through is None
            and (due.span.next_after(due.instant) or NEVER) <= tick_context.now
        )
        return run.paced

    def _is_replayed(self, instant: datetime) -> bool:
        return self.due_row.replay_through is not None and instant <= self.due_row.replay_through

    def _missed_policy(self, run: Run, *, late: bool) -> MissedPolicy:
        spec = run.version.spec
        if self._is_replayed(run.instant):
            return "all"
        if late and not self.tick_context.tenant.catchup_rate_pct:
            return "skip"  # with no share of the rate, a missed instant would hold its schedule back for good
        return "all" if spec.is_one_off and spec.missed_policy == "latest" else spec.missed_policy

    def _lost_through(self, due: Due, policy: MissedPolicy, *, deferred: bool, late: bool) -> datetime | None:
        """Return the end of the stretch of lost instants that starts at `due` and has one cause, if `due` is lost."""
        due_row, tick_context = self.due_row, self.tick_context
        if self._is_replayed(due.instant):
            return None
        late_before = tick_context.now - timedelta(seconds=due.version.spec.late_after_s)
        deferred_before = due_row.deferred_through + ONE_MICROSECOND if deferred and due_row.deferred_through else None
        last = lost_through(
            due,
            self.timeline,
            policy,
            missed_before=tick_context.now + ONE_MICROSECOND
            if self._blocked_reason
            else max(late_before, deferred_before or late_before),
            now=tick_context.now,
            calendars=tick_context.calendars,
            runs_counted=due_row.runs_counted,
        )
        ends_before = deferred_before or (late_before if late else NEVER)
        if due_row.ahead_through and due_row.catch_up_through:
            ends_before = min(ends_before, due_row.catch_up_through + ONE_MICROSECOND)
        return last_from(due, ends_before) if last and last >= ends_before else last

    def _end_lost(self, run: Run, last: datetime, cause: SkipCause) -> None:
        spec, now = run.version.spec, self.tick_context.now
        if last == run.instant and self._is_excluded(run):
            run.skip("calendar", now)
        elif spec.is_one_off and spec.missed_policy != "skip":
            run.fail("missed", now)
        else:
            run.skip(cause, now, missed_through=last if cause == "missed" or last > run.instant else None)

    def _must_wait(self, policy: MissedPolicy) -> bool:
        """Whether a missed instant that is to run must wait: for its tenant, the projections or room in the backlog."""
        due_row, now = self.due_row, self.tick_context.now
        if blocked_reason := self._blocked_reason:
            defer(due_row, blocked_reason)
            advance(due_row, self.timeline, now)
            self.plan.moved = True
            return True
        if not self.tick_context.may_catch_up:
            return True
        if policy != "all":
            return self.others.waiting >= MAX_WAITING
        if self.others.waiting < CATCH_UP_WAITING:
            return False
        self._wait_for_room()
        return True

    def _wait_for_room(self) -> None:
        """Marks where the catch-up ends, the first time that it does not fit in the backlog."""
        due_row = self.due_row
        if due_row.catch_up_through is None:
            late_before = self.tick_context.now - timedelta(seconds=self.timeline.current.spec.late_after_s)
            due_row.catch_up_through = max(late_before, due_row.next_instant, due_row.deferred_through or late_before)
            self.plan.moved = True

    def _move_past(self, run: Run) -> Due | None:
        due_row = self.due_row
        due_row.last_instant = last = run.missed_through or run.instant
        due_row.last_offset_s = run.utc_offset_s if last == run.instant else run.version.spec.offset_s(last)
        due = advance(due_row, self.timeline, last)
        if due_row.ahead_through and due_row.next_instant > (due_row.catch_up_through or NEVER):
            due_row.last_instant = last = due_row.ahead_through
            due_row.last_offset_s = self.timeline.version_at(last).spec.offset_s(last)
            due_row.catch_up_through = due_row.ahead_through = None
            due = advance(due_row, self.timeline, last)
        return due

    def _follow_long_catch_up(self, limit: int) -> None:
        """Decides new instants ahead of a catch-up that does not fit in the backlog, so that they run on time.

        Runs that take turns or are counted must be decided in order. They wait, and are then no longer paced.
        """
        due_row, tick_context = self.due_row, self.tick_context
        if due_row.next_instant > tick_context.now and not due_row.ahead_through and not due_row.deferred_after:
            due_row.catch_up_through = None
        if (
            self._blocked_reason
            or not tick_context.may_catch_up
            or due_row.next_instant > (due_row.catch_up_through or NEVER)
        ):
            return
        if any(each.spec.overlap_policy != "allow" or each.spec.max_runs for each in self.timeline.versions):
            return
        while (after := due_row.ahead_through or due_row.catch_up_through) and len(self.plan.runs) < limit:
            due = self.timeline.next_after(after)
            if due is None or due.instant > tick_context.now or self.others.waiting >= MAX_WAITING:
                return
            spec = due.version.spec
            runs_until_s = max(spec.late_after_s, spec.catchup_horizon_s if spec.missed_policy == "all" else 0)
            if (tick_context.now - due.instant).total_seconds() > runs_until_s:
                return
            run = Run(due.version, due.instant, SCHEDULED, spec.offset_s(due.instant), due.instant)
            self._admit(run, takes_turn=False)
            self._add(run)
            due_row.ahead_through = due.instant

    def _add(self, run: Run) -> None:
        if run.state != "skipped":
            self.due_row.runs_counted += 1
            run.run_number = self.due_row.runs_counted
        self.plan.runs.append(run)

    def _is_excluded(self, run: Run) -> bool:
        spec = run.version.spec
        return bool(spec.calendars and excluding_calendar(spec, self.tick_context.calendars, run.instant))

    def _end_if_unwanted(self, run: Run) -> bool:
        """Ends a run that its owner has excluded, deleted or paused."""
        timeline, now = self.timeline, self.tick_context.now
        if self._is_excluded(run):
            run.skip("calendar", now)
        elif timeline.deleted_at:
            run.cancel("deleted", now)
        elif timeline.pauses and (timeline.stopped_by_owner or any(p.drops(run.instant) for p in timeline.pauses)):
            run.cancel("paused", now)
        else:
            return False
        return True

    def _admit(self, run: Run, *, takes_turn: bool) -> None:
        if self._end_if_unwanted(run):
            return
        spec, others, now = run.version.spec, self.others, self.tick_context.now
        run.add_jitter()
        match admit(spec.overlap_policy, others, requested=takes_turn, spares_catch_up=spec.missed_policy == "all"):
            case "overlap":
                run.skip("overlap", now, blocked_by=others.oldest)
            case "backlog_full":
                run.skip("backlog_full", now)
            case "replace":
                self._replace_open_runs()
                deliver_or_enqueue(run, others, self.tick_context, blocked=others.total > 0)
            case admission:
                deliver_or_enqueue(run, others, self.tick_context, blocked=admission == "wait_turn")

    def _replace_open_runs(self) -> None:
        self.plan.replaces_open_runs = True
        for earlier in self.plan.runs:
            if earlier.is_open and not is_spared(earlier):
                earlier.cancel("replaced", self.tick_context.now)
        others = self.others
        others.total = others.waiting = others.blocked = others.spared
        others.catching_up = min(others.catching_up, others.spared)


def deliver_or_enqueue(run: Run, others: OpenRuns, tick_context: TickContext, *, blocked: bool = False) -> None:
    """Delivers an `event` run on the spot when nothing could hold it back, and queues any other run."""
    spec, tenant, now = run.version.spec, tick_context.tenant, tick_context.now
    if (
        spec.action == "event"
        and spec.completion == "delivery"
        and tick_context.may_deliver
        and not others.total
        and run.due_at <= now
        and tenant.quota_dispatch_per_s is None
        and tenant.quota_inflight != 0
    ):
        run.deliver_at_once(now)
        return
    run.enqueue(blocked=blocked)
    others.add(run)


def excluding_calendar(spec: ScheduleSpec, calendars: Mapping[str, Calendar], instant: datetime) -> str | None:
    """A calendar that only a superseded version names may have been deleted since. It then excludes nothing."""
    zone = load_zone(spec.zone)
    return next((n for n in spec.calendars if n in calendars and calendars[n].excludes(instant, zone)), None)
