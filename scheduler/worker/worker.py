"""All the loops of one worker, wired together."""

from collections.abc import Callable, Collection, Sequence

from scheduler.decisions.delivery.outbox_limits import Amount, OutboxUsage
from scheduler.operations.transactions import Resources
from scheduler.storage.wakeups import Wakeups
from scheduler.worker.best_effort_queue import BestEffortQueue
from scheduler.worker.capabilities import Capabilities
from scheduler.worker.context import WorkerContext
from scheduler.worker.cpu_shares import CpuShares
from scheduler.worker.delivery.breaker import Breaker
from scheduler.worker.delivery.dispatcher import Dispatcher
from scheduler.worker.delivery.in_flight import InFlightAttempts
from scheduler.worker.delivery.rescuer import Rescuer
from scheduler.worker.delivery.senders import Senders
from scheduler.worker.leases import Leases
from scheduler.worker.maintenance.best_effort_events import BestEffortForwarder
from scheduler.worker.maintenance.calendar_monitor import CalendarMonitor
from scheduler.worker.maintenance.failover import Failover
from scheduler.worker.maintenance.outbox_monitor import OutboxMonitor
from scheduler.worker.maintenance.purger import Purger
from scheduler.worker.maintenance.retention import Retention
from scheduler.worker.maintenance.stall_reaper import StallReaper
from scheduler.worker.maintenance.timer_release import TimerRelease
from scheduler.worker.maintenance.url_encryption import UrlEncryption
from scheduler.worker.maintenance.usage_totals import UsageTotals
from scheduler.worker.scheduling.backfill import Backfills
from scheduler.worker.scheduling.bulk import BulkJobs
from scheduler.worker.scheduling.calendar_moves import CalendarMoves
from scheduler.worker.scheduling.clock_repair import ClockRepair
from scheduler.worker.scheduling.deferrals import Deferrals
from scheduler.worker.scheduling.early_tick import EarlyTick
from scheduler.worker.scheduling.pause_ends import PauseEnds
from scheduler.worker.scheduling.prefetch import Prefetcher
from scheduler.worker.scheduling.suspension import Suspension
from scheduler.worker.scheduling.throttled_tick import THROTTLED_TICK_NAMES, ThrottledTick
from scheduler.worker.scheduling.tick import Tick
from scheduler.worker.scheduling.tzdata_update import TzdataUpdate
from scheduler.worker.version_cache import VersionCache
from schemas.events import BestEffortEvent
from schemas.loop import Loop


class Worker:
    def __init__(
        self,
        resources: Resources,
        owner_id: str,
        senders: Senders,
        send_best_effort: Callable[[Sequence[BestEffortEvent]], None],
        *,
        outbox_limit: Amount,
        abilities: Collection[str],
    ) -> None:
        versions = VersionCache(resources.key_ring)
        self.context = context = WorkerContext(
            resources,
            owner_id,
            versions,
            BestEffortQueue(send_best_effort),
            self.route_wakeups,
            CpuShares(self._throttling_changed),
            OutboxUsage(outbox_limit),
            Capabilities(abilities),
        )
        self.leases = Leases(context, self.poll_now)
        self.tick = Tick(context)
        self.throttled_ticks = [ThrottledTick(context, name) for name in THROTTLED_TICK_NAMES]
        self.in_flight = InFlightAttempts(context, senders, lambda: self.dispatch.wake())
        self.dispatch: Dispatcher = Dispatcher(context, self.in_flight)
        # These stop first. `leases` and `in_flight` go on until the partitions and the attempts are settled.
        self.loops: list[Loop] = [
            StallReaper(context),
            OutboxMonitor(context),
            Failover(context),
            TimerRelease(context, self.poll_now),
            PauseEnds(context),
            Suspension(context),
            Deferrals(context),
            ClockRepair(context),
            TzdataUpdate(context),
            CalendarMoves(context),
            Prefetcher(context, self.tick),
            self.tick,
            EarlyTick(context, self.tick),
            *self.throttled_ticks,
            BulkJobs(context),
            Backfills(context),
            self.dispatch,
            Rescuer(context, self.in_flight),
            Breaker(context),
            BestEffortForwarder(context),
            CalendarMonitor(context),
            Purger(context),
            UrlEncryption(context),
            UsageTotals(context),
            Retention(context),
        ]
        self.by_name = {loop.name: loop for loop in (*self.loops, self.leases, self.in_flight)}

    def route_wakeups(self, wakeups: Wakeups) -> None:
        for partition_id, instant in wakeups.due.items():
            self.tick.hint(partition_id, instant)
        for lane, ready_at in wakeups.lanes.items():
            self.dispatch.hint(lane, ready_at)
        if wakeups.freed:
            self.dispatch.room_freed(wakeups.freed)
        for name in wakeups.loops & self.by_name.keys():
            self.by_name[name].wake()

    def _throttling_changed(self) -> None:
        self.tick.poll.hurry()
        for loop in (self.tick, *self.throttled_ticks):
            loop.wake()

    def poll_now(self) -> None:
        """Make every loop look for work now, for when there may be some that no hint told of."""
        self.tick.poll.hurry()
        self.dispatch.poll.hurry()
        for loop in self.loops:
            loop.wake()
