"""The tick's decision for one schedule: a run for each due instant, and where the schedule stands afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from scheduler.decisions.missed import is_missed, lost_through
from scheduler.decisions.overlap import MAX_WAITING, OpenRuns, admit
from scheduler.decisions.position import Position, advance, resume_point
from scheduler.decisions.runs import Run, jittered
from scheduler.decisions.standing import Standing
from scheduler.decisions.timeline import Due, Timeline
from scheduler.decisions.versions import Rules
from scheduler.ids import SCHEDULED
from scheduler.recurrence import Calendar, load_zone

# Catch-up adds runs only while fewer than this many of the schedule's runs wait. That leaves room in its backlog,
# and lets all but a long catch-up move into the paced lane at once, out of the way of the schedule's next instants.
CATCH_UP_WAITING = MAX_WAITING // 2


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


def plan_tick(position: Position, timeline: Timeline, others: OpenRuns, situation: Situation, limit: int) -> Plan:
    """Decides up to `limit` instants, and moves `position` past them."""
    plan = Plan([])
    now = situation.now
    due = resume_point(position, timeline)
    while due and due.instant <= now and len(plan.runs) < limit:
        version = due.span.version
        run = Run(version, due.instant, SCHEDULED, position.next_offset_s, due.instant)
        run.tzdata_version = position.tzdata_version
        if is_missed(due, now):
            run.paced = True
            run.missed_through = _lost_through(due, timeline, situation, position.runs_counted)
            if run.missed_through is None and not _may_catch_up(version.rules, others, situation):
                break
        if run.missed_through:
            run.end("skipped", "missed", now)
        else:
            _judge(run, timeline, others, situation, plan)
        if run.state != "skipped":
            position.runs_counted += 1
            run.run_number = position.runs_counted
        plan.runs.append(run)
        position.last_instant = last = run.missed_through or run.instant
        position.last_offset_s = run.utc_offset_s if last == run.instant else version.rules.offset_s(last)
        due = advance(position, timeline, last)
    return plan


def _lost_through(due: Due, timeline: Timeline, situation: Situation, runs_counted: int) -> datetime | None:
    # With no share of the rate for catching up, a missed instant would hold its schedule back for good.
    policy = due.version.rules.missed_policy if situation.tenant.catchup_rate_pct else "skip"
    return lost_through(due, timeline, policy, situation.now, runs_counted)


def _may_catch_up(rules: Rules, others: OpenRuns, situation: Situation) -> bool:
    return situation.may_catch_up and (rules.missed_policy != "all" or others.waiting < CATCH_UP_WAITING)


def _judge(run: Run, timeline: Timeline, others: OpenRuns, situation: Situation, plan: Plan) -> None:
    rules, now = run.version.rules, situation.now
    if rules.calendars and excluding_calendar(rules, situation.calendars, run.instant):
        run.end("skipped", "calendar", now)
    elif situation.tenant.bar:
        run.end("skipped", situation.tenant.bar, now)
    elif timeline.deleted_at:
        run.end("cancelled", "deleted", now)
    elif timeline.pauses and timeline.paused:
        run.end("cancelled", "paused", now)
    else:
        run.due_at = jittered(run.version.trigger_id, run.instant, rules.jitter_s)
        match admit(rules.overlap_policy, others, requested=False):
            case "overlap":
                run.end("skipped", "overlap", now)
                run.blocked_by = others.oldest
            case "backlog_full":
                run.end("skipped", "backlog_full", now)
            case "replace":
                _replace(plan, others, now)
                enter(run, others, situation, blocked=others.total > 0)
            case admission:
                enter(run, others, situation, blocked=admission == "wait_turn")


def _replace(plan: Plan, others: OpenRuns, now: datetime) -> None:
    plan.replaces_open_runs = True
    for earlier in plan.runs:
        if earlier.is_open:
            earlier.end("cancelled", "replaced", now)
    others.total = others.waiting = others.blocked = others.spared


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
    others.add(run.id, blocked=blocked)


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
