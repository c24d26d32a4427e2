"""Which runs one step of a backfill creates."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.occurrences import Occurrence
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.tick_context import TickContext, deliver_or_enqueue
from scheduler.decisions.scheduling.timeline import ONE_MICROSECOND, Span, span_of
from scheduler.decisions.spec import ScheduleSpec
from scheduler.ids import BACKFILLED
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.epoch_seconds import instant_of, utc_datetime

PACED_WAITING = 20  # a backfill adds runs only while fewer of the schedule's runs wait
_BYTES_PER_STEP = 2 * 1024 * 1024


class Candidates(NamedTuple):
    """Consecutive occurrences of a backfill's range, and what history says of them."""

    occurrences: Sequence[Occurrence]
    ran: Collection[datetime]
    unstarted: Mapping[datetime, int]  # the redrive count of each earlier backfilled run that never started

    def should_run(self, occurrence: Occurrence) -> bool:
        return occurrence.instant not in self.ran and not occurrence.excluded_by


Originals = dict[datetime, list[datetime]]
"""By the instant of their run."""


def moved_before_creation(occurrences: Sequence[Occurrence], created_at: datetime) -> Originals:
    """Return the runs from before a schedule's creation whose originals all come after it."""
    found: Originals = {}
    for instant, span, _, moved_from in with_checkpoints(occurrences):
        if span.placement and moved_from and instant <= created_at < moved_from:
            origins = span.placement.series.origins(instant_of(instant))
            found[instant] = [utc_datetime(each.original) for each in origins if not each.excluded_by]
    return found


def not_placed_again(runs: Originals, spans: Sequence[Span]) -> Originals:
    """Return the runs with those of their originals to which none of these spans gave a time that was still to come."""
    left = {
        instant: [each for each in originals if not any(_places(span, each) for span in with_checkpoints(spans))]
        for instant, originals in runs.items()
    }
    return {instant: originals for instant, originals in left.items() if originals}


def _places(span: Span, original: datetime) -> bool:
    # The span's end does not count: a run that is still to come outlasts later edits.
    if span.placement is None:
        whole = span_of(span.version, span.version.effective_at)
        return whole.next_after(original - ONE_MICROSECOND) == original
    series, second = span.placement.series, instant_of(original)
    seconds = series.shift_from(second).seconds if series.original_from(second) == second else None
    return seconds is not None and second + seconds > instant_of(span.placement.since)


class BackfillPlan(NamedTuple):
    runs: list[Run]
    handled: Sequence[Occurrence]  # the first candidates; the others wait for a later step


def plan_backfill(
    candidates: Candidates, current: ScheduleSpec, others: OpenRuns, context: TickContext
) -> BackfillPlan:
    """Return a run for each candidate that should run, as far as there is room beside the schedule's open runs."""
    others, runs, size = others.copy(), list[Run](), 0
    for index, occurrence in enumerate(candidates.occurrences):
        if not candidates.should_run(occurrence):
            continue
        instant, version = occurrence.instant, occurrence.version
        # Under an overlap policy it waits outside the queue, so that an on-time run never queues behind many.
        one_at_a_time = {version.spec.overlap_policy, current.overlap_policy} != {"allow"}
        if (one_at_a_time and others.total) or others.waiting >= PACED_WAITING or size > _BYTES_PER_STEP:
            return BackfillPlan(runs, candidates.occurrences[:index])
        redrives = candidates.unstarted.get(instant, -1) + 1
        run = Run(
            version,
            instant,
            BACKFILLED,
            version.spec.offset_s(instant),
            context.now,
            redrives=redrives,
            paced=True,
            moved_from=occurrence.moved_from,
        )
        if redrives:
            run.enqueue()
            others.add(run)
        else:
            deliver_or_enqueue(run, others, context)
        runs.append(run)
        size += version.payload_bytes
    return BackfillPlan(runs, candidates.occurrences)
