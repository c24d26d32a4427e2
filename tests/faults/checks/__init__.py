"""The promises, as pure functions from a history to the ways in which it breaks them."""

from tests.faults.checks import (
    commands,
    course,
    decisions,
    deliveries,
    events,
    limits,
    owed,
    projections,
    usage,
    writes,
)

CHECKS = [
    owed.no_owed_run_vanishes,
    owed.no_instant_runs_under_two_ids,
    decisions.each_instant_has_one_decision,
    decisions.nothing_runs_early,
    decisions.nothing_runs_while_paused,
    decisions.nothing_runs_while_blocked,
    decisions.nothing_runs_under_the_wrong_version,
    decisions.every_cause_is_true,
    decisions.what_is_skipped_for_a_block_came_due_in_it,
    decisions.verify_agrees,
    writes.acknowledged_writes_are_stored,
    writes.stored_changes_were_asked_for,
    writes.manual_runs_happen_once,
    writes.reported_outcomes_are_kept,
    writes.no_request_meets_an_internal_error,
    events.changes_have_their_events,
    events.runs_have_their_events,
    events.outbox_events_arrive,
    events.first_copies_are_in_order,
    events.repeats_are_identical,
    events.no_event_is_invented,
    events.no_success_precedes_its_start,
    deliveries.every_request_has_its_attempt,
    deliveries.no_attempt_is_sent_twice,
    deliveries.attempts_stay_within_budget,
    deliveries.what_counts_as_delivered_arrived,
    limits.overlap_policies_hold,
    limits.rate_quotas_hold,
    limits.inflight_quotas_hold,
    commands.each_command_takes_effect_once,
    commands.no_timer_fires_twice,
    commands.no_timer_cancelled_in_time_fires,
    commands.every_standing_timer_fires_at_its_instant,
    commands.timers_have_their_events,
    projections.projections_never_go_back,
    projections.projections_end_at_the_newest_event,
    usage.usage_equals_the_history,
    course.every_fault_took_effect,
    course.takeover_is_prompt,
    course.work_goes_on_without_kafka,
    course.backlogs_drain,
    course.processes_end_only_when_told,
    course.the_suite_did_all_its_work,
]


def violations(history, checks=CHECKS):
    """By the name of each check that fails, what it found."""
    return {check.__name__: found for check in checks if (found := list(check(history)))}


def describe(found, most=8):
    lines = []
    for name, findings in found.items():
        lines += [f"{name}: {len(findings):,} found", *(f"    {finding}" for finding in findings[:most])]
    return "\n".join(lines)
