"""Which runs one step of a backfill creates."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.decisions.run import Run
from scheduler.decisions.scheduling.occurrences import Occurrence
from scheduler.decisions.scheduling.overlap import OpenRuns
from scheduler.decisions.scheduling.planner import TickContext, deliver_or_enqueue
from scheduler.decisions.spec import ScheduleSpec
from scheduler.ids import BACKFILLED

PACED_WAITING = 20  # a backfill adds runs only while fewer of the schedule's runs wait
_BYTES_PER_STEP = 2 * 1024 * 1024


class Candidates(NamedTuple):
    """Consecutive occurrences of a backfill's range, and what history says of them."""

    occurrences: Sequence[Occurrence]
    ran: Collection[datetime]
    unstarted: Mapping[datetime, int]  # the redrive count of each earlier backfilled run that never started

    def should_run(self, occurrence: Occurrence) -> bool:
        return occurrence.instant not in self.ran and not occurrence.excluded_by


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
