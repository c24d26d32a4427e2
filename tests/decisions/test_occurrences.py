"""Occurrences, and what previews, backfills and the verifier make of them."""

from scheduler.decisions.scheduling.backfill import PACED_WAITING, Candidates, plan_backfill
from scheduler.decisions.scheduling.occurrences import included_instants, occurrences, previous_occurrence
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.preview import next_run_at, preview
from scheduler.decisions.scheduling.tick_context import TickContext
from scheduler.decisions.scheduling.timeline import Pause, Timeline
from scheduler.decisions.scheduling.verifier import HistoryVerifier, InstantRecord
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.recurrence import TZDATA_VERSION
from tests.decisions.schedules import at, closed, timeline, version

LUNCH = closed(at("10:00"), at("12:00"))


def times(found):
    return [f"{each.instant:%H:%M}" for each in found]


def test_an_instant_at_the_moment_of_an_edit_belongs_to_the_version_before_it():
    edited = Timeline([version(), version("30 * * * *", number=2, since="10:00")])
    found = list(occurrences(edited.spans, at("08:30"), at("11:30")))
    assert times(found) == ["09:00", "10:00", "10:30", "11:30"]
    assert [each.version.number for each in found] == [1, 1, 2, 2]
    assert previous_occurrence(edited.spans, at("10:30")).instant == at("10:00")


def test_both_bounds_are_included():
    bounded = timeline(starts_at=at("10:00"), ends_at=at("12:00"))
    assert times(occurrences(bounded.spans, at("00:00"))) == ["10:00", "11:00", "12:00"]


def test_a_backfill_sees_the_instants_of_a_pause_and_those_before_the_creation():
    paused = Timeline([version()], [Pause(at("09:30"), at("10:30"), "ann", None)], deleted_at=at("11:30"))
    assert times(occurrences(paused.spans, at("07:30"))) == ["09:00", "11:00"]
    assert times(occurrences(paused.backfill_spans(), at("07:30"))) == ["08:00", "09:00", "10:00", "11:00"]


def test_a_version_whose_max_runs_is_used_up_has_no_occurrences():
    edited = Timeline([version(max_runs=2), version(number=2, since="10:30", max_runs=5)])
    assert times(occurrences(edited.spans, at("08:30"), at("11:00"), runs_counted=2)) == ["11:00"]


def test_an_excluded_occurrence_names_its_calendar_and_a_deleted_calendar_excludes_nothing():
    found = occurrences(timeline(calendars=("deleted", "closed")).spans, at("08:30"), at("12:00"), LUNCH)
    assert [each.excluded_by for each in found] == [None, "closed", "closed", None]


def test_a_long_exclusion_is_passed_in_one_step():
    (span,) = timeline("* * * * *", calendars=("closed",)).spans
    assert next(included_instants(span, closed(at("08:00"), at("09:00", day=20)), 2)) == at("09:00", day=20)


def test_preview_and_next_run_at_pass_over_excluded_instants():
    found = preview({"cron": "0 * * * *"}, "UTC", at("08:30"), 5, max_runs=2, calendars=LUNCH)
    assert times(found.details) == ["09:00", "12:00"]
    assert found.excluded == [at("10:00"), at("11:00")]
    assert next_run_at(version(calendars=("closed",)), at("10:00"), LUNCH) == at("12:00")


def backfill(schedule, others, ran=(), unstarted=None):
    found = list(occurrences(schedule.backfill_spans(), at("08:30"), at("14:00"), LUNCH))
    context = TickContext(at("20:00"), TenantPolicy("acme"))
    return plan_backfill(Candidates(found, ran, unstarted or {}), schedule.current.spec, others, context)


def test_a_backfill_runs_what_neither_ran_nor_is_excluded():
    runs, handled = backfill(timeline(calendars=("closed",)), OpenRuns(), {at("12:00")}, {at("14:00"): 0})
    assert times(runs) == ["09:00", "13:00", "14:00"]
    assert [run.redrives for run in runs] == [0, 0, 1]
    assert len(handled) == 6


def test_a_backfill_stops_where_the_schedule_has_no_room():
    busy = OpenRuns(total=PACED_WAITING - 2, waiting=PACED_WAITING - 2)
    assert times(backfill(timeline(), busy).handled) == ["09:00", "10:00"]
    assert busy.waiting == PACED_WAITING - 2
    assert times(backfill(timeline(overlap_policy="skip", completion="reported"), OpenRuns()).handled) == ["09:00"]


def record(clock, through=None, version_id="v1"):
    return InstantRecord(at(clock), through and at(through), version_id, None, TZDATA_VERSION, 0, "succeeded", None)


def discrepancies(*records, **options):
    verifier = HistoryVerifier(timeline(**options), {}, at("08:30"), at("12:30"), 0)
    for each in records:
        verifier.check(each)
    verifier.finish()
    return [(each.kind, f"{each.first:%H:%M}", f"{each.last:%H:%M}") for each in verifier.discrepancies]


def test_the_verifier_accepts_single_records_and_missed_stretches():
    assert discrepancies(record("09:00"), record("10:00", through="11:00"), record("12:00")) == []


def test_the_verifier_reports_consecutive_instants_without_a_record_as_one_hole():
    assert discrepancies(record("09:00"), record("12:00")) == [("hole", "10:00", "11:00")]
    assert discrepancies(max_runs=2) == [("hole", "09:00", "10:00")]


def test_the_verifier_reports_records_that_are_doubled_unnamed_or_ahead():
    found = discrepancies(record("09:00", through="12:00"), record("11:00"), record("12:15"), record("13:00"))
    assert found == [("stray", clock, clock) for clock in ("11:00", "12:15", "13:00")]


def test_the_verifier_reports_a_record_of_the_wrong_version():
    assert discrepancies(record("09:00", through="12:00", version_id="v2")) == [("wrong_version", "09:00", "09:00")]
