"""The targets of one dispatch pass that have limits of their own or are slowed, and what each may still start."""

from collections import Counter
from collections.abc import Mapping, MutableMapping
from datetime import datetime

from scheduler.decisions.delivery import target_limits
from scheduler.decisions.delivery.admission import Allowance
from scheduler.decisions.delivery.target_limits import TargetLimits, TargetRate
from scheduler.storage import open_runs
from scheduler.storage.database import Connection
from scheduler.storage.targets import Target
from scheduler.worker.delivery.in_flight import InFlightAttempts


class LimitedTargets:
    """Create it before the pass reads its targets, or it could miss a slowdown that is stored meanwhile."""

    def __init__(self, in_flight: InFlightAttempts, rates: MutableMapping[str, TargetRate]) -> None:
        self._in_flight = in_flight
        self._rates = rates
        self._unstored = dict(in_flight.slowdowns.by_target)
        self._sending: Counter[str] = Counter()
        self.limits: dict[str, TargetLimits] = {}

    async def load(self, conn: Connection, by_lane: Mapping[str, Target], now: datetime) -> None:
        """Find the limits, and count the attempts in flight where that matters."""
        unstored = self._unstored | self._in_flight.slowdowns.by_target
        counted = {}
        for lane_id, target in by_lane.items():
            asked = unstored.get(target.target_id)
            if limits := target.limits(now, asked.at(now) if asked else None):
                self.limits[target.target_id] = limits
                if limits.max_inflight or limits.slowdown:
                    counted[lane_id] = target
                # Attempts that wait for a token all send when it comes, which the endpoint would see as a burst.
                rate, sender = self._rates.get(target.target_id), self._in_flight.senders.by_kind.get(target.kind)
                if limits.rate_per_s and rate and sender and sender.awaits_token(target.target_id):
                    rate.postpone(limits.rate_per_s, now.timestamp())
        if counted:
            tenant_ids = {target.tenant_id for target in counted.values()}
            for lane_id, count in (await open_runs.sending(conn, tenant_ids, counted)).items():
                self._sending[counted[lane_id].target_id] += count
            # The queue has the attempts of the partition's last owner, but not those of runs that have ended since.
            self._sending |= self._in_flight.count_by_target()

    def allowance(self, target_id: str, now: datetime, leased_at: datetime) -> Allowance:
        rate, sending = self._rates.get(target_id) or TargetRate(), self._sending[target_id]
        return target_limits.allowance(self.limits[target_id], now, leased_at=leased_at, rate=rate, in_flight=sending)

    def spend(self, target_id: str, now: datetime) -> None:
        self._sending[target_id] += 1
        if per_s := self.limits[target_id].rate_per_s:
            rate = self._rates[target_id] = self._rates.get(target_id) or TargetRate()  # which also renews its entry
            rate.spend(per_s, now.timestamp())
