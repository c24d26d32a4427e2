"""Starting ready runs, in one transaction: an `event` run is delivered by it, and an attempt is committed by it."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from scheduler.decisions import events
from scheduler.decisions.delivery import retries
from scheduler.decisions.delivery.rate_limits import TenantRate
from scheduler.decisions.delivery.slots import weight_of
from scheduler.decisions.events import Failure
from scheduler.decisions.run import Run
from scheduler.decisions.tenant_policy import TenantPolicy
from scheduler.ids import FIRST_ID
from scheduler.key_ring import Undecryptable
from scheduler.metrics import observe_delays
from scheduler.operations import run_writer
from scheduler.operations.installation import require_all_keys
from scheduler.operations.target_secrets import ResolvedTarget
from scheduler.operations.transactions import Transaction
from scheduler.storage import attempts, open_runs, service_switches
from scheduler.storage.targets import Target, targets_by_id
from scheduler.storage.tenants import load_policies
from scheduler.storage.wakeups import Lane
from scheduler.worker.context import WorkerContext
from scheduler.worker.delivery.in_flight import InFlightAttempts
from scheduler.worker.delivery.senders import PreparedAttempt

_BYTES_A_PASS = 6 * 1024 * 1024
_HELD_REST_S = 0.5
_RATE_WINDOW = timedelta(seconds=1)


class Claimer:
    """What lasts from one claim to the next."""

    def __init__(self, context: WorkerContext, flights: InFlightAttempts) -> None:
        self.context = context
        self.flights = flights
        self.rates: dict[str, TenantRate] = {}
        self.waiting_for_room: dict[str, set[Lane]] = {}  # at `quota_inflight`, by tenant

    def begin(self) -> "Claim":
        return Claim(self)

    def lanes_waiting_for_room(self, tenant_ids: Collection[str]) -> list[Lane]:
        return [lane for tenant_id in tenant_ids for lane in self.waiting_for_room.pop(tenant_id, ())]


class Claim:
    def __init__(self, claimer: Claimer) -> None:
        self.served: set[Lane] = set()
        self.rests: dict[Lane, float] = {}  # the lanes that cannot go on, and for how many seconds
        self._claimer = claimer
        self._context = claimer.context
        self._slots = claimer.flights.slots
        self._flights: list[PreparedAttempt] = []
        self._reserved: list[tuple[str, str, int]] = []
        self._failures: dict[str, Failure] = {}
        self._routes: dict[str, ResolvedTarget] = {}
        self._tenants: dict[str, TenantPolicy] = {}
        self._targets: dict[str, Target] = {}
        self._in_flight: dict[str, int] = {}

    def launch(self) -> None:
        """After the commit."""
        self._claimer.flights.launch(self._flights)

    def abandon(self) -> None:
        """If the commit did go through, its attempts are found lost at their deadline."""
        for reservation in self._reserved:
            self._slots.give_back(*reservation)

    async def run(self, tx: Transaction, heads: Mapping[Lane, datetime], share: int) -> None:
        conn = tx.conn
        if not heads or await service_switches.dispatch_held(conn):
            self.rests = dict.fromkeys(heads, _HELD_REST_S)
            return
        self._tenants = await load_policies(conn, {lane.tenant_id for lane in heads})
        self._targets = await targets_by_id(conn, {lane.target_id for lane in heads})
        if limited := [t.tenant_id for t in self._tenants.values() if t.quota_inflight is not None]:
            self._in_flight = await open_runs.in_flight(conn, limited)
        now = await tx.now()
        rooms = {lane: (since, room) for lane, since in heads.items() if (room := min(share, self._room(lane, now)))}
        rows = await open_runs.take_ready(conn, rooms, now) if rooms else []
        versions = await self._context.versions.get(conn, [row.version_id for row in rows])
        if any(version.spec.overlap_policy != "allow" for version in versions.values()):
            now = await tx.now()  # a run may have got its turn from one that ended after the first reading

        ended, starting = self._choose([row.run(versions[row.version_id]) for row in rows], now)
        payloads = await self._context.versions.payloads(conn, [run.version for run in starting])
        observe_delays((run.due_at for run in starting if not run.paced and not run.started_at), now)
        for run in starting:
            self._start(tx, run, payloads.get(run.version.version_id), now)
        if any(run.cause == "rejected" for run in starting):
            await require_all_keys(conn, tx.resources.key_ring)
        if self._flights:
            await attempts.insert(conn, [flight.attempt for flight in self._flights], now)
        await run_writer.save_transitions(tx, [*ended, *starting], now, self._failures)

    def _room(self, lane: Lane, now: datetime) -> int:
        """How many of the lane's runs may start now. If none, it notes how long the lane should rest."""
        tenant, target = self._tenants[lane.tenant_id], self._targets.get(lane.target_id)
        room = 2**31
        outbox_full = lane.target_id == FIRST_ID and self._context.outbox.is_full(lane.tenant_id)
        if tenant.blocked_reason or (target and target.held) or outbox_full:
            self.rests[lane] = _HELD_REST_S
            return 0
        if tenant.quota_dispatch_per_s is not None:
            room = self._rate_room(lane, tenant, now)
        if tenant.quota_inflight is not None:
            room = min(room, max(0, tenant.quota_inflight - self._in_flight.get(lane.tenant_id, 0)))
            if not room and lane not in self.rests:
                self.rests[lane] = _HELD_REST_S
                self._claimer.waiting_for_room.setdefault(lane.tenant_id, set()).add(lane)
        return min(room, self._slots.room(lane.tenant_id, lane.target_id)) if target else room

    def _rate_room(self, lane: Lane, tenant: TenantPolicy, now: datetime) -> int:
        # The partition's last owner may have just spent a whole window.
        leased_for = abs(now - self._context.partitions.get(lane.partition_id, now))
        if leased_for < _RATE_WINDOW:
            self.rests[lane] = (_RATE_WINDOW - leased_for).total_seconds()
            return 0
        rate = self._claimer.rates.get(lane.tenant_id) or self._claimer.rates.setdefault(lane.tenant_id, TenantRate())
        room = rate.room(tenant, now.timestamp(), paced=lane.paced)
        if not room:
            self.rests[lane] = min(1.0, max(0.005, rate.opens_in(tenant, now.timestamp())))
        return room

    def _choose(self, runs: list[Run], now: datetime) -> tuple[list[Run], list[Run]]:
        """The runs that end without starting, and those that start. The rest stay as they are."""
        ended, starting, size = [], [], 0
        for run in runs:
            lane, version = open_runs.lane_of(run), run.version
            if self._end_if_target_unverified(run, now):
                ended.append(run)
            elif size <= _BYTES_A_PASS and self._room(lane, now):
                size += version.payload_bytes
                starting.append(run)
                self._spend(lane, run, now)
            else:
                continue
            self.served.add(lane)
        return ended, starting

    def _end_if_target_unverified(self, run: Run, now: datetime) -> bool:
        spec = run.version.spec
        target = self._targets.get(spec.target_id or "")
        if spec.target_id and (target is None or target.verification_state != "verified"):
            run.end("failed", "target_unverified", now)
            state = f"its verification is {target.verification_state}" if target else "it has been deleted"
            self._failures[run.id] = Failure(error=f"target {spec.target_name} gets no runs: {state}")
        return not run.is_open

    def _spend(self, lane: Lane, run: Run, now: datetime) -> None:
        spec = run.version.spec
        if self._tenants[lane.tenant_id].quota_dispatch_per_s is not None:
            self._claimer.rates[lane.tenant_id].spend(now.timestamp(), paced=lane.paced)
        if spec.target_id or spec.completion == "reported":
            self._in_flight[lane.tenant_id] = self._in_flight.get(lane.tenant_id, 0) + 1
        if spec.target_id:
            self._reserved.append(reservation := (lane.tenant_id, lane.target_id, weight_of(run.version)))
            self._slots.take(*reservation)

    def _start(self, tx: Transaction, run: Run, payload: bytes | None, now: datetime) -> None:
        target_id = run.version.spec.target_id
        try:
            if payload is None:
                raise Undecryptable("the payload does not open with DUECOURSE_SECRET_KEYS")
            route = self._route(target_id, now) if target_id else None
        except Undecryptable as error:  # damaged, unless this worker lacks a key, which `run` then finds
            run.end("failed", "rejected", now)
            self._failures[run.id] = Failure(error=str(error))
            if target_id:
                self._reserved.remove(reservation := (run.version.tenant_id, target_id, weight_of(run.version)))
                self._slots.give_back(*reservation)
            return
        fields = events.run_fields(run)
        if run.started_at is None:
            run.started_at, run.started_by = now, self._context.owner_id
            events.started(tx.events, run, fields, now)
        if route:
            self._flights.append(self._claimer.flights.senders.prepare(run, route, fields, payload, now))
        else:
            events.triggered(tx.events, run, fields, payload, now)
            retries.delivered(run, now)

    def _route(self, target_id: str, now: datetime) -> ResolvedTarget:
        if target_id not in self._routes:
            self._routes[target_id] = self._claimer.flights.senders.resolve(self._targets[target_id], now)
        return self._routes[target_id]
