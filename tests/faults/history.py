"""All that one run of the suite saw. Times are seconds since 1970, on the one clock of the machine."""

import gzip
import math
import pickle
import traceback
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class Write(NamedTuple):
    """One API write, repeated until it got an answer below 500."""

    kind: str  # put, pause, resume, delete, run, backfill, redrive or dismiss
    tenant: str
    name: str
    body: dict | None
    key: str | None  # its Idempotency-Key
    began: float
    ended: float
    statuses: tuple  # of each try; None where the connection failed
    answer: dict

    @property
    def acknowledged(self):
        return self.statuses[-1] < 300 or (self.kind == "delete" and self.repeated and self.statuses[-1] == 404)

    @property
    def repeated(self):
        """An earlier try may have committed, whatever the last one says."""
        return len(self.statuses) > 1

    @property
    def until(self):
        """When a pause is to end by itself, if it is."""
        text = (self.body or {}).get("until")
        return datetime.fromisoformat(text).timestamp() if text else None


class Report(NamedTuple):
    """An outcome that a job reported."""

    run: str
    state: str
    began: float
    statuses: tuple


class Request(NamedTuple):
    """A delivery as its target saw it. Only the http receiver knows when it came."""

    action: str
    run: str
    n: int
    payload: dict
    at: float | None = None
    accepted: bool = True
    leader_epoch: int | None = None  # of a record's partition, when it was written


class Standing(NamedTuple):
    """A platform event, or a committed state of a projection. Of two for one tenant, the higher rank holds."""

    tenant: str
    projection: str  # status, entitlement or verdict
    rank: tuple
    value: object
    at: float


class Block(NamedTuple):
    """From when the API showed the tenant as blocked, until the platform began to lift the block."""

    tenant: str
    seen_at: float
    lifted_at: float


class Command(NamedTuple):
    """A command that Kafka acknowledged. A repeat is listed again."""

    id: str
    kind: str  # put, delete, pause, resume, run, or invalid for one that must be rejected
    tenant: str
    name: str
    instant: int | None  # of a put
    stored_at: float | None = None


class Rejection(NamedTuple):
    id: str
    name: str


class Schedule(NamedTuple):
    id: str
    tenant: str
    name: str
    deleted_at: float | None


class Version(NamedTuple):
    schedule: str
    number: int
    effective_at: float


class Pause(NamedTuple):
    schedule: str
    paused_at: float
    resumed_at: float | None
    by_system: bool
    reason: str | None
    until: float | None = None

    @property
    def lasts_through(self):
        """An instant at the moment of a resume is in the pause, and one at its `until` is not."""
        return min(self.resumed_at or math.inf, self.until - 1e-6 if self.until else math.inf)


class Run(NamedTuple):
    id: str
    tenant: str
    schedule: str
    version: int
    action: str
    instant: int
    sequence: int
    state: str
    cause: str | None
    decided_at: float
    started_at: float | None
    delivered_at: float | None
    finished_at: float | None
    missed_through: int | None
    attempts: int
    outcome: str | None
    redrives: int = 0


class Backfill(NamedTuple):
    id: str
    schedule: str
    state: str
    finished_at: float | None


class Attempt(NamedTuple):
    run: str
    n: int
    dispatched_at: float
    deadline: float
    finished_at: float | None
    result: str | None


class Written(NamedTuple):
    """A committed outbox row. `snapshot` tells which transactions had committed before it was written."""

    id: str
    number: int
    topic: str
    digest: str
    transaction: int
    snapshot: str


class Event(NamedTuple):
    """A record on Kafka. They are listed in the order of each partition."""

    id: str
    type: str
    topic: str
    partition: int
    key: str | None
    tenant: str
    digest: str
    occurred_at: float
    schedule: str
    version: int
    run: str | None
    payload: dict | None
    published_at: float | None = None  # the record's timestamp, which its producer took


class Fault(NamedTuple):
    """`proof` says how we know that it took effect, and is empty if it did not."""

    kind: str
    component: str
    began: float
    ended: float
    proof: str
    taken_over_at: float | None = None  # when its partitions and locks were another's, or free
    serving_at: float | None = None  # after an outage: when the brokers had started again


@dataclass
class History:
    seed: int = 0
    quotas: dict[str, dict] = field(default_factory=dict)
    # The client's log, and the receivers'.
    writes: list[Write] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    published: list[Standing] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    dead_letters: list[str] = field(default_factory=list)  # the ids that the API listed at the end
    usage: dict[tuple[str, str, str], int] = field(default_factory=dict)  # the same, by tenant, day and count
    # Postgres.
    schedules: list[Schedule] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    backfills: list[Backfill] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    outbox: list[Written] = field(default_factory=list)
    projected: list[Standing] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    # Kafka.
    events: list[Event] = field(default_factory=list)
    # The rows and events of the tenants that are driven by commands, which the lists above leave out.
    timers: "History | None" = None
    # The course of the run.
    faults: list[Fault] = field(default_factory=list)
    bad_exits: list[str] = field(default_factory=list)
    backlog: dict[str, int] = field(default_factory=dict)  # what never drained
    verify_findings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # the suite's own steps that broke or fell short
    began: float = 0
    healed: float = 0
    drained: float = 0
    ended: float = 0

    def save(self, path):
        with gzip.open(path, "wb", compresslevel=1) as file:
            pickle.dump(self, file)

    @staticmethod
    def load(path):
        """It is a pickle, so load only what a run of your own saved."""
        with gzip.open(path) as file:
            return pickle.load(file)

    @contextmanager
    def noting_errors(self, step, say):
        """Keep an error of the step as a finding, so that the run goes on and the other checks still get their say."""
        try:
            yield
        except Exception:
            self.errors.append(f"{step} broke: {traceback.format_exc()}")
            say(self.errors[-1])

    def definitions(self):
        """What the client asked for, by schedule id and version."""
        puts = [write for write in self.writes if write.kind == "put" and write.acknowledged]
        return {(write.answer["id"], write.answer["version"]): write.body for write in puts}

    def set_timers_apart(self, tenants):
        """Moves what belongs to these tenants to `timers`. An outbox row whose event never arrived stays."""
        schedules = {schedule.id for schedule in self.schedules if schedule.tenant in tenants}
        events = {event.id for event in self.events if event.tenant in tenants}
        self.timers = History()
        for table, column, moved in [
            ("schedules", "id", schedules),
            *((table, "schedule", schedules) for table in ("versions", "pauses", "runs")),
            *((table, "id", events) for table in ("events", "outbox")),
        ]:
            rows = getattr(self, table)
            setattr(self.timers, table, [row for row in rows if getattr(row, column) in moved])
            setattr(self, table, [row for row in rows if getattr(row, column) not in moved])

    def first_copies(self):
        firsts = {}
        for event in self.events:
            firsts.setdefault(event.id, event)
        return list(firsts.values())


def grouped(items, *names):
    groups = defaultdict(list)
    for item in items:
        key = tuple(getattr(item, name) for name in names)
        groups[key if len(names) > 1 else key[0]].append(item)
    return groups
