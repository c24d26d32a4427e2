"""All the duties of one worker, wired together."""

import time
from collections.abc import Callable, Collection, Sequence

from scheduler.decisions.outbox_usage import Amount, OutboxUsage
from scheduler.operations.context import Resources
from scheduler.storage.wakeups import Wakeups
from scheduler.worker.announcements import Announcements
from scheduler.worker.backfill import Backfills
from scheduler.worker.breaker import Breaker
from scheduler.worker.clock_repair import ClockRepair
from scheduler.worker.deadlines import Deadlines
from scheduler.worker.deferrals import Deferrals
from scheduler.worker.deliveries import Courier
from scheduler.worker.dispatch import Dispatch
from scheduler.worker.duty import Duty
from scheduler.worker.failover import Failover
from scheduler.worker.fitness import Fitness
from scheduler.worker.flights import Flights
from scheduler.worker.housekeeping import Removal, Watch
from scheduler.worker.leases import Leases
from scheduler.worker.lookahead import Lookahead
from scheduler.worker.outbox_count import OutboxCount
from scheduler.worker.retention import Retention
from scheduler.worker.retime import Retime
from scheduler.worker.shares import Shares
from scheduler.worker.shift import Shift
from scheduler.worker.suspension import Suspension
from scheduler.worker.throttled_tick import THROTTLED_TICK_NAMES, ThrottledTick
from scheduler.worker.tick import Tick
from scheduler.worker.url_encryption import UrlEncryption
from scheduler.worker.version_cache import VersionCache
from schemas.events import BestEffortEvent


class Crew:
    def __init__(
        self,
        resources: Resources,
        owner_id: str,
        courier: Courier,
        send_best_effort: Callable[[Sequence[BestEffortEvent]], None],
        *,
        outbox_limit: Amount,
        abilities: Collection[str],
        poll_s: float = 1.0,
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        versions = VersionCache(resources.key_ring)
        self.shift = shift = Shift(
            resources,
            owner_id,
            versions,
            send_best_effort,
            self.pass_on,
            Shares(self._throttling_changed, cpu_clock),
            OutboxUsage(outbox_limit),
            poll_s,
            Fitness(abilities),
        )
        self.leases = Leases(shift, self.look_again)
        self.tick = Tick(shift)
        self.throttled_ticks = [ThrottledTick(shift, name) for name in THROTTLED_TICK_NAMES]
        self.flights = Flights(shift, courier, lambda: self.dispatch.wake())
        self.dispatch: Dispatch = Dispatch(shift, self.flights)
        # Those that stop first: `leases` and `flights` go on until the partitions and the attempts are settled.
        self.duties: list[Duty] = [
            Watch(shift),
            OutboxCount(shift),
            Failover(shift),
            Suspension(shift),
            Deferrals(shift),
            ClockRepair(shift),
            Retime(shift),
            Lookahead(shift, self.tick),
            self.tick,
            *self.throttled_ticks,
            Backfills(shift),
            self.dispatch,
            Deadlines(shift, self.flights),
            Breaker(shift),
            Announcements(shift),
            Removal(shift),
            UrlEncryption(shift),
            Retention(shift),
        ]
        self.by_name = {duty.name: duty for duty in (*self.duties, self.leases, self.flights)}

    def pass_on(self, wakeups: Wakeups) -> None:
        for partition_id, instant in wakeups.due.items():
            self.tick.hint(partition_id, instant)
        for lane, ready_at in wakeups.lanes.items():
            self.dispatch.hint(lane, ready_at)
        if wakeups.freed:
            self.dispatch.room_freed(wakeups.freed)
        for name in wakeups.duties & self.by_name.keys():
            self.by_name[name].wake()

    def _throttling_changed(self) -> None:
        self.tick.poll.hurry()
        for duty in (self.tick, *self.throttled_ticks):
            duty.wake()

    def look_again(self) -> None:
        """For when there may be work that no hint told of."""
        self.tick.poll.hurry()
        self.dispatch.poll.hurry()
        for duty in self.duties:
            duty.wake()
