"""The tick's decision for one schedule: a run for each due occurrence, and the due row that follows."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling import long_catch_up
from scheduler.decisions.scheduling.due_row import (
    DueRow,
    advance,
    after_run,
    defer,
    defer_until,
    end_deferral,
    make_dormant,
)
from scheduler.decisions.scheduling.missed import (
    Missed,
    confirmed_through,
    is_wholly_excluded,
    last_dropped_instant,
    waits_for_events_until,
    why_missed,
)
from scheduler.decisions.scheduling.occurrences import Occurrence, last_instant_before, stored_occurrence
from scheduler.decisions.scheduling.overlap import MAX_WAITING, OpenRuns, admit, is_spared
from scheduler.decisions.scheduling.tick_context import TickContext, deliver_or_enqueue
from scheduler.decisions.scheduling.timeline import NEVER, ONE_MICROSECOND, Timeline
from scheduler.ids import SCHEDULED
from schemas.vocabulary import BlockedReason, MissedPolicy, SkipCause

# Catch-up adds runs only while fewer than this many of the schedule's runs wait. That leaves room in its backlog,
# and lets all but a long catch-up move into the paced lane at once, out of the way of the schedule's next instants.
CATCH_UP_WAITING = MAX_WAITING // 2

MAX_RUNS_PER_PLAN = 20
_ALERT_RECHECK = timedelta(minutes=1)
_FIRST_RECHECK = timedelta(seconds=1)


@dataclass(slots=True)
class Plan:
    due_row: DueRow  # the very object that was passed in, if nothing has changed
    runs: list[Run]
    replaces_open_runs: bool


def plan_tick(due_row: DueRow, timeline: Timeline, others: OpenRuns, context: TickContext, limit: int) -> Plan:
    """Decide up to `limit` due occurrences, and return their runs with the row moved past them.

    `others` are the schedule's open runs. No argument is changed.
    """
    # Once its owner has stopped the schedule, there is no point in waiting for the tenant.
    blocked_reason = context.tenant.blocked_reason
    blocked_reason = None if blocked_reason and timeline.stopped_by_owner(context.now) else blocked_reason
    return _Planner(due_row, timeline, others.copy(), context, blocked_reason, []).plan(limit)


@dataclass(slots=True)
class _Planner:
    row: DueRow
    timeline: Timeline
    others: OpenRuns
    context: TickContext
    blocked_reason: BlockedReason | None
    runs: list[Run]
    replaces_open_runs: bool = False

    def plan(self, limit: int) -> Plan:
        timeline, context = self.timeline, self.context
        if self.row.deferred_after:
            self.row = end_deferral(self.row, timeline, self.row.next_instant - ONE_MICROSECOND)
        while (row := self.row).next_instant <= context.now and len(self.runs) < limit:
            occurrence = stored_occurrence(timeline.spans, row.next_instant, context.calendars)
            if occurrence is None:  # a change has removed the instant
                self.row = advance(row, timeline, row.next_instant)
                continue
            run = Run(
                occurrence.span.version,
                row.next_instant,
                SCHEDULED,
                row.next_offset_s,
                row.next_instant,
                moved_from=occurrence.moved_from,
            )
            run.tzdata_version = row.tzdata_version
            if not self._decide(run, occurrence):
                break
            self._add(run)
            self.row = after_run(row, timeline, run)
        if self.row.catch_up_through:
            self._decide_ahead_of_catch_up(limit)
        if self.blocked_reason and not self.row.deferred_after and timeline.suspended and timeline.has_deadline:
            self.row = defer(self.row, self.blocked_reason)  # A resume catches up only a deferred row.
        return Plan(self.row, self.runs, self.replaces_open_runs)

    def _decide(self, run: Run, occurrence: Occurrence) -> bool:
        """Skip, cancel, deliver or enqueue the run. Return False if its instant must wait undecided."""
        deferred = self.row.deferred_through is not None and run.instant <= self.row.deferred_through
        late = (self.context.now - run.instant).total_seconds() > run.version.spec.late_after_s
        if run.version.spec.deadline_s:
            if self._waits_to_alert(late=late):
                return False
            # A replay and the catch-up of a pause were asked for, so they count from their first attempt.
            if not self.row.is_replayed(run.instant) and not (deferred and self.row.deferred_for == "paused"):
                run.count_deadline_from(run.instant)
        waited = deferred or self._met_a_block(run.instant)
        if late or waited:
            return self._decide_delayed(run, occurrence, late=late, waited=waited)
        if self.others.waiting >= MAX_WAITING and self._missed_policy(run, late=False) == "all":
            self._begin_long_catch_up()  # Its owner wants every instant, so a full backlog drops none.
            return False
        run.paced = run.version.spec.overlap_policy != "allow" and self._ends_an_outage(occurrence)
        self._admit(run, occurrence, waits_turn=run.paced or self.row.is_replayed(run.instant))
        return True

    def _met_a_block(self, instant: datetime) -> bool:
        """Whether the tenant has been blocked at any time from this instant until now."""
        if self.blocked_reason:
            return True
        period = self.context.blocks.first_from(instant)
        return period is not None and period.after < self.context.now

    def _decide_delayed(self, run: Run, occurrence: Occurrence, *, late: bool, waited: bool) -> bool:
        """Decide an instant that is late, or that `waited` for a block or another stop, whether missed or not."""
        missed = why_missed(occurrence, self.context.blocks, self.row.deferred_through, self.context.now)
        if (run.version.spec.is_one_off or not missed) and self._end_if_unwanted(run, occurrence):
            return True
        policy = self._missed_policy(run, late=late) if missed else "all"
        if missed and (last := self._last_dropped_instant(occurrence, policy, missed)):
            return self._drop(run, occurrence, missed._replace(through=last))
        if self._end_if_past_deadline(run, occurrence):
            return True
        if self.blocked_reason and run.expires_at:
            self.row = defer_until(self.row, self.blocked_reason, run.expires_at)
            return False
        if self._must_wait(policy):
            return False
        # Instants that came due during a long catch-up are no part of it, or it would never end.
        catching_up = run.instant <= (self.row.catch_up_through or NEVER)
        run.paced = catching_up and self.context.tenant.catchup_rate_pct > 0
        self._admit(run, occurrence, waits_turn=catching_up and (policy == "all" or waited))
        return True

    def _drop(self, run: Run, first: Occurrence, lost: Missed) -> bool:
        """Record a lost stretch, or its start. Return False if it must wait for the platform's events to be read."""
        last, now = lost.through, self.context.now
        if self.context.tenant.blocked_reason and lost.cause != "missed":
            waits_until = waits_for_events_until(first, self.timeline)
            if through := confirmed_through(run.instant, waits_until, self.context.projections_at, now):
                last = last_instant_before(first, min(through, last) + ONE_MICROSECOND) or run.instant
            elif self.blocked_reason:
                again_at = now + max(_FIRST_RECHECK, (now - run.instant) / 2)
                self.row = defer_until(self.row, self.blocked_reason, min(again_at, waits_until + ONE_MICROSECOND))
                return False
            else:  # Its owner has stopped the schedule, so it is cancelled like any undecided instant.
                return self._end_if_unwanted(run, first)
        self._end_lost(run, first, last, lost.cause)
        return True

    def _waits_to_alert(self, *, late: bool) -> bool:
        """Whether an instant that may well alert stays undecided: its tenant is offboarded, or its outbox overflows.

        The instants that wait then form one stretch, with one alert.
        """
        offboarded = self.context.tenant.offboarded and self.blocked_reason
        if self.context.may_alert and not offboarded:
            return False
        if offboarded and self.timeline.suspended:  # The resume that follows an activation wakes the row.
            self.row = make_dormant(defer(self.row, "tenant_suspended"), self.timeline.current.version_id)
            return True
        if self.blocked_reason:
            self.row = defer_until(self.row, self.blocked_reason, self.context.now + _ALERT_RECHECK)
            return True
        spec, others = self.timeline.current.spec, self.others
        if late and spec.missed_policy == "all":
            return True
        return others.waiting >= MAX_WAITING or (others.total > 0 and spec.overlap_policy != "allow")

    def _end_if_past_deadline(self, run: Run, occurrence: Occurrence) -> bool:
        """Fail a run whose deadline passed before it could be decided. Return whether it has ended."""
        if not run.is_past_deadline(self.context.now):
            return False
        if not self._end_if_unwanted(run, occurrence):
            run.expire(self.context.now)
        return True

    def _decide_ahead_of_catch_up(self, limit: int) -> None:
        context = self.context
        self.row = long_catch_up.end_if_done(self.row, context.now)
        if self.blocked_reason or not context.may_catch_up:
            return
        while len(self.runs) < limit and self.others.waiting < MAX_WAITING:
            occurrence = long_catch_up.next_ahead(
                self.row, self.timeline, context.calendars, context.blocks, context.now
            )
            if occurrence is None:
                return
            instant, version = occurrence.instant, occurrence.version
            run = Run(
                version, instant, SCHEDULED, version.spec.offset_s(instant), instant, moved_from=occurrence.moved_from
            )
            run.count_deadline_from(instant)
            if not self._end_if_past_deadline(run, occurrence):
                self._admit(run, occurrence, waits_turn=False)
            self._add(run)
            self.row = replace(self.row, ahead_through=instant, runs_counted=run.run_number or self.row.runs_counted)

    def _add(self, run: Run) -> None:
        if run.state != "skipped":
            run.run_number = self.row.runs_counted + 1
        self.runs.append(run)

    def _ends_an_outage(self, occurrence: Occurrence) -> bool:
        """Whether this on-time instant is the tail of an outage under `all`, and so is paced like the missed ones.

        A suspension has such a tail too: the instants from the platform's activation until the schedule was resumed.
        """
        others, context = self.others, self.context
        if occurrence.version.spec.missed_policy != "all" or not context.tenant.catchup_rate_pct:
            return False
        return self.timeline.was_suspended_at(occurrence.instant) or (
            others.total == others.backfilled + others.catching_up
            and self.row.catch_up_through is None
            and (occurrence.span.next_after(occurrence.instant) or NEVER) <= context.now
        )

    def _missed_policy(self, run: Run, *, late: bool) -> MissedPolicy:
        """Return the policy that applies to this run, which is not always the schedule's own."""
        spec = run.version.spec
        if self.row.is_replayed(run.instant):
            return "all"
        if late and not self.context.tenant.catchup_rate_pct:
            return "skip"  # with no share of the rate, a missed instant would block its schedule for good
        return "all" if spec.is_one_off and spec.missed_policy == "latest" else spec.missed_policy

    def _last_dropped_instant(self, first: Occurrence, policy: MissedPolicy, missed: Missed) -> datetime | None:
        """Return the end of the lost stretch that starts at `first` and has one cause, or None if `first` runs."""
        row, through = self.row, missed.through
        if row.is_replayed(first.instant):
            return None
        if row.ahead_through and row.catch_up_through:
            through = min(through, row.catch_up_through)
        return last_dropped_instant(
            first,
            self.timeline,
            policy,
            missed_before=through + ONE_MICROSECOND,
            now=self.context.now,
            calendars=self.context.calendars,
            runs_counted=row.runs_counted,
        )

    def _end_lost(self, run: Run, first: Occurrence, last: datetime, cause: SkipCause) -> None:
        spec, now = run.version.spec, self.context.now
        if last == run.instant and first.excluded_by:
            run.skip("calendar", now)
        elif spec.is_one_off and spec.missed_policy != "skip":
            run.fail("missed", now)
        else:
            through = last if cause == "missed" or last > run.instant else None
            excluded = spec.deadline_s is not None and is_wholly_excluded(first, last, self.context.calendars)
            run.skip(cause, now, missed_through=through, may_alert=not excluded)

    def _must_wait(self, policy: MissedPolicy) -> bool:
        """Whether a delayed instant that is to run must wait: for its tenant, the projections or room in the backlog.

        It defers the row, or begins a long catch-up, where the wait calls for that.
        """
        if self.blocked_reason:
            self.row = advance(defer(self.row, self.blocked_reason), self.timeline, self.context.now)
            return True
        if not self.context.may_catch_up:
            return True
        if policy != "all":
            return self.others.waiting >= MAX_WAITING
        if self.others.waiting < CATCH_UP_WAITING:
            return False
        self._begin_long_catch_up()
        return True

    def _begin_long_catch_up(self) -> None:
        self.row = long_catch_up.begin(self.row, self.timeline, self.context.blocks, self.context.now)

    def _end_if_unwanted(self, run: Run, occurrence: Occurrence) -> bool:
        """End a run that its owner has excluded, deleted or paused. Return whether it did."""
        timeline, now = self.timeline, self.context.now
        if occurrence.excluded_by:
            run.skip("calendar", now)
        elif timeline.deleted_at:
            run.cancel("deleted", now)
        elif timeline.pauses and (timeline.stopped_by_owner(now) or any(p.drops(run.instant) for p in timeline.pauses)):
            run.cancel("paused", now)
        else:
            return False
        return True

    def _admit(self, run: Run, occurrence: Occurrence, *, waits_turn: bool) -> None:
        """Apply the overlap policy. With `waits_turn`, the run waits where it would otherwise skip or replace."""
        if self._end_if_unwanted(run, occurrence):
            return
        spec, others, now = run.version.spec, self.others, self.context.now
        if spec.jitter_s:
            run.add_jitter()
        if not others.total:  # the usual case, in which no policy matters
            deliver_or_enqueue(run, others, self.context)
            return
        match admit(spec.overlap_policy, others, requested=waits_turn, spares_catch_up=spec.missed_policy == "all"):
            case "overlap":
                run.skip("overlap", now, blocked_by=others.oldest)
            case "backlog_full":
                run.skip("backlog_full", now)
            case "replace":
                self._replace_open_runs()
                deliver_or_enqueue(run, others, self.context, blocked=others.total > 0)
            case admission:
                deliver_or_enqueue(run, others, self.context, blocked=admission == "wait_turn")

    def _replace_open_runs(self) -> None:
        self.replaces_open_runs = True
        for earlier in self.runs:
            if earlier.is_open and not is_spared(earlier):
                earlier.replace(self.context.now)
        others = self.others
        others.total = others.waiting = others.blocked = others.spared
        others.catching_up = min(others.catching_up, others.spared)
