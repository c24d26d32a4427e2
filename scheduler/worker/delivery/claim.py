"""Starting ready runs in one transaction, which delivers `event` runs and stores the other runs' attempts."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cachetools import TTLCache

from scheduler.decisions import events
from scheduler.decisions.delivery import admission
from scheduler.decisions.delivery.slots import weight_of
from scheduler.decisions.delivery.target_limits import TargetRate
from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.ids import FIRST_ID
from scheduler.key_ring import Undecryptable
from scheduler.metrics import observe_delays
from scheduler.operations import deadlines, run_writer
from scheduler.operations.installation import require_all_keys
from scheduler.operations.target_secrets import ResolvedTarget
from scheduler.operations.transactions import Transaction
from scheduler.storage import attempts, open_runs, service_switches
from scheduler.storage.targets import Target, targets_by_id
from scheduler.storage.tenants import load_policies
from scheduler.storage.versions import load_deliveries
from scheduler.storage.wakeups import Lane
from scheduler.targets.delivery import NO_DELIVERY
from scheduler.worker.context import WorkerContext
from scheduler.worker.delivery.in_flight import InFlightAttempts
from scheduler.worker.delivery.limited_targets import LimitedTargets
from scheduler.worker.delivery.senders import PreparedAttempt, Unsendable

_BYTES_PER_PASS = 6 * 1024 * 1024
_RATE_KEPT_S = 200  # longer than the wait between two attempts at the lowest rate


@dataclass
class QuotaState:
    """What is kept between dispatch passes: the lanes that wait for `quota_inflight`, and the targets' rates."""

    lanes_at_inflight_quota: dict[str, set[Lane]] = field(default_factory=dict)
    target_rates: TTLCache[str, TargetRate] = field(default_factory=lambda: TTLCache(math.inf, _RATE_KEPT_S))


class Claim:
    """One dispatch pass. Call `run` in a transaction, then `start_attempts` if it committed and `abandon` if not."""

    def __init__(self, context: WorkerContext, in_flight: InFlightAttempts, quotas: QuotaState) -> None:
        self.served: set[Lane] = set()
        self.waits: dict[Lane, float] = {}  # the lanes that cannot go on, and for how many seconds
        self._context = context
        self._in_flight = in_flight
        self._quotas = quotas
        self._slots = in_flight.slots
        self._prepared: list[PreparedAttempt] = []
        self._reserved: list[tuple[str, str, int]] = []
        self._failures: dict[str, Failure] = {}
        self._resolved: dict[str, ResolvedTarget] = {}
        self._tenants: dict[str, TenantPolicy] = {}
        self._targets: dict[str, Target] = {}
        self._deliveries: dict[str, bytes] = {}  # encrypted, by version id
        self._runs_in_flight: Counter[str] = Counter()
        self._limited = LimitedTargets(in_flight, quotas.target_rates)

    def start_attempts(self) -> None:
        self._in_flight.start(self._prepared)

    def abandon(self) -> None:
        """Free the reserved slots. If the commit did go through, the rescuer finds the attempts at their deadline."""
        for reservation in self._reserved:
            self._slots.give_back(*reservation)

    async def run(self, tx: Transaction, heads: Mapping[Lane, datetime], share: int) -> None:
        """Start up to `share` runs of each lane. `heads` gives the time at which each lane's first run is ready."""
        conn = tx.conn
        if not heads or await service_switches.dispatch_held(conn):
            self.waits = dict.fromkeys(heads, admission.RECHECK_S)
            return
        self._tenants = await load_policies(conn, {lane.tenant_id for lane in heads})
        self._targets = await targets_by_id(conn, {lane.target_id for lane in heads})
        if limited := [t.tenant_id for t in self._tenants.values() if t.quota_inflight is not None]:
            self._runs_in_flight.update(await open_runs.in_flight(conn, limited))
        now = await tx.now()
        await self._limited.load(conn, self._targets, now)
        rooms = {lane: (since, room) for lane, since in heads.items() if (room := min(share, self._room(lane, now)))}
        rows = await open_runs.take_ready(conn, rooms, now) if rooms else []
        versions = await self._context.versions.get(conn, [row.version_id for row in rows])
        if any(version.spec.overlap_policy != "allow" for version in versions.values()):
            now = await tx.now()  # a run may have got its turn from one that ended after the first reading

        ended, starting = self._choose([row.run(versions[row.version_id]) for row in rows], now)
        payloads = await self._context.versions.payloads(conn, [run.version for run in starting])
        self._deliveries = await load_deliveries(conn, [run.version for run in starting])
        observe_delays((run.due_at for run in starting if not run.paced and not run.started_at), now)
        for run in starting:
            self._start(tx, run, payloads.get(run.version.version_id), now)
        if any(run.cause == "rejected" for run in starting):
            await require_all_keys(conn, tx.resources.key_ring)
        if self._prepared:
            await attempts.insert(conn, [each.attempt for each in self._prepared], now)
        await run_writer.save_transitions(tx, [*ended, *starting], now, self._failures)

    def _room(self, lane: Lane, now: datetime) -> int:
        """Return how many of the lane's runs may start now. If the quotas allow none, note how long it should wait."""
        tenant_id, target = lane.tenant_id, self._targets.get(lane.target_id)
        outbox_full = lane.target_id == FIRST_ID and self._context.outbox.is_full(tenant_id)
        leased_at = self._context.partitions.get(lane.partition_id, now)
        allowed = admission.allowance(
            self._tenants[tenant_id],
            now,
            paced=lane.paced,
            destination_closed=target.held if target else outbox_full,
            leased_at=leased_at,
            rate=self._context.rates.get(tenant_id),
            in_flight=self._runs_in_flight.get(tenant_id, 0),
        )
        if allowed.runs and target and target.target_id in self._limited.limits:
            allowed = min(allowed, self._limited.allowance(target.target_id, now, leased_at))
        if not allowed.runs:
            self.waits[lane] = allowed.wait_s
        if allowed.at_inflight_quota:
            self._quotas.lanes_at_inflight_quota.setdefault(tenant_id, set()).add(lane)
        return min(allowed.runs, self._slots.room(tenant_id, lane.target_id)) if target else allowed.runs

    def _choose(self, runs: list[Run], now: datetime) -> tuple[list[Run], list[Run]]:
        """Return the runs that fail without starting, and those that start. The others stay ready."""
        ended, starting, size = [], [], 0
        for run in runs:
            lane, version = open_runs.lane_of(run), run.version
            if run.expires_at and run.is_past_deadline(now):
                self._failures[run.id] = deadlines.fail(run, now)
                ended.append(run)
            elif self._fail_if_target_unverified(run, now):
                ended.append(run)
            elif size <= _BYTES_PER_PASS and self._room(lane, now):
                size += version.message_bytes
                starting.append(run)
                self._spend(lane, run, now)
            else:
                continue
            self.served.add(lane)
        return ended, starting

    def _fail_if_target_unverified(self, run: Run, now: datetime) -> bool:
        spec = run.version.spec
        target = self._targets.get(spec.target_id or "")
        if spec.target_id and (target is None or target.verification_state != "verified"):
            run.fail("target_unverified", now)
            why = f"its verification is {target.verification_state}" if target else "it has been deleted"
            remedy = "verify it" if target else "create it again"
            error = f"target {spec.target_name} gets no runs: {why}; {remedy}, then redrive the run"
            self._failures[run.id] = Failure(error=error)
        return not run.is_open

    def _spend(self, lane: Lane, run: Run, now: datetime) -> None:
        spec = run.version.spec
        if self._tenants[lane.tenant_id].quota_dispatch_per_s is not None:
            self._context.rates[lane.tenant_id].spend(now.timestamp(), paced=lane.paced)
        if admission.counts_as_in_flight(spec):
            self._runs_in_flight[lane.tenant_id] += 1
        if spec.target_id:
            self._reserved.append(reservation := (lane.tenant_id, lane.target_id, weight_of(run.version)))
            self._slots.take(*reservation)
            if (target_id := self._targets[lane.target_id].target_id) in self._limited.limits:
                self._limited.spend(target_id, now)

    def _start(self, tx: Transaction, run: Run, payload: bytes | None, now: datetime) -> None:
        target_id = run.version.spec.target_id
        try:
            if payload is None:
                raise Undecryptable(
                    "cannot decrypt the payload: it is damaged, or its key is not in DUECOURSE_SECRET_KEYS"
                )
            target = self._resolve(target_id, now) if target_id else None
            delivery = NO_DELIVERY
            if target and run.version.delivery_bytes:
                encrypted = self._deliveries.get(run.version.version_id, b"")
                delivery = self._in_flight.senders.open_delivery(run, target, encrypted)
        except (Undecryptable, Unsendable) as error:  # if this worker lacks a key, `run` raises and nothing is stored
            run.fail("rejected", now)
            self._failures[run.id] = Failure(error=str(error))
            if target_id:
                self._reserved.remove(reservation := (run.version.tenant_id, target_id, weight_of(run.version)))
                self._slots.give_back(*reservation)
            return
        run.count_deadline_from(now)  # A paced run that recovers work has had none so far.
        fields = events.run_fields(run)
        if run.note_start(self._context.owner_id, now):
            events.started(tx.events, run, fields, now)
        if target:
            self._prepared.append(self._in_flight.senders.prepare(run, target, fields, payload, delivery, now))
        else:
            events.triggered(tx.events, run, fields, payload, now)
            run.deliver(now)

    def _resolve(self, target_id: str, now: datetime) -> ResolvedTarget:
        if target_id not in self._resolved:
            self._resolved[target_id] = self._in_flight.senders.resolve(self._targets[target_id], now)
        return self._resolved[target_id]
