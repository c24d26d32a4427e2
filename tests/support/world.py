"""The operations and a worker on real Postgres, under a clock that the test moves. No loop runs until it is stepped."""

import asyncio
import json
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime, timedelta
from ipaddress import ip_network
from types import SimpleNamespace

import pytest
from psycopg.rows import dict_row

import streams.blocks
from scheduler.decisions.delivery.outbox_limits import Amount
from scheduler.ids import new_id, new_process_id, parse_run_id, run_id
from scheduler.key_ring import KeyRing
from scheduler.operations import backfills, dead_letters, lifecycle, pauses, runs, schedules, verify
from scheduler.operations.explain import explain
from scheduler.operations.transactions import Resources, tenant_transaction
from scheduler.storage import blocks, installation, leases
from scheduler.storage.database import Database
from scheduler.targets.exec_sender import ExecSender
from scheduler.targets.http_sender import HttpSender
from scheduler.targets.signing import new_secret
from scheduler.worker.delivery.senders import Senders
from scheduler.worker.worker import Worker
from schemas.api.definition import Definition, NamedDefinition
from schemas.tables.projections import BlockState
from tests.support.contracts import assert_valid_event
from tests.support.processes import SECRET_KEYS

START = "2027-01-05T09:00:00.250Z"
TENANT = "acme"
EVERYDAY_LOOPS = (
    "watch",
    "outbox",
    "suspension",
    "deferrals",
    "tick",
    "throttled_tick",
    "backfill",
    "deadlines",
    "dispatch",
    "breaker",
    "announcements",
    "removal",
)

# The modules whose timers say when to poll or try again, and those that count CPU time.
_WAITING = ("scheduler.worker.poll", "scheduler.worker.scheduling.", "scheduler.worker.delivery.dispatcher")
_COUNTING = ("scheduler.pacing",)
_LONGEST_TIMER_S = 3601

_FINGERPRINT = """
    SELECT (SELECT count(*) FROM fire) AS fires, (SELECT count(*) FROM audit_entry) AS audited,
           (SELECT count(*) FROM trigger) AS triggers, (SELECT count(purged_at) FROM tenant) AS purged,
           (SELECT sum(hashtext(o::text)) FROM open_run o) AS open, (SELECT max(done_through) FROM backfill) AS done,
           (SELECT sum(hashtext(d::text)) FROM due_index_row d) AS due, (SELECT count(*) FROM announcement) AS unsent
"""


def at(text):
    """A time, or a time of day on the first day."""
    if isinstance(text, datetime):
        return text
    return datetime.fromisoformat(text if "T" in text else f"2027-01-05T{text}Z")


async def fetch_dicts(conn, sql, parameters):
    cursor = await conn.cursor(row_factory=dict_row).execute(sql, parameters)
    return await cursor.fetchall() if cursor.description else []


class SteppedClock:
    def __init__(self, time):
        self.time = time

    async def now(self, _conn):
        return self.time


class World:
    def __init__(self, database_url, start, stack):
        self.database_url = database_url
        self.clock = SteppedClock(at(start))
        self.resources = None
        self.worker = None
        self.cpu_clock = lambda: 0.0  # so that no tenant is costly, however busy the machine is
        self.commands = {}
        self.best_effort = []
        self.skip_s = _LONGEST_TIMER_S  # before each step, so that every timer has expired
        self._skipped_s = 0
        self._stack = stack
        self._patch_timers(stack.enter_context(pytest.MonkeyPatch.context()))

    def _patch_timers(self, patch):
        def monotonic():
            return time.monotonic() + self._skipped_s

        for name, module in list(sys.modules.items()):
            if name.startswith(_WAITING + _COUNTING) and hasattr(module, "time"):
                clock = monotonic if name.startswith(_WAITING) else time.monotonic
                patch.setattr(module, "time", SimpleNamespace(monotonic=clock, thread_time=lambda: self.cpu_clock()))

    @property
    def now(self):
        return self.clock.time

    async def new_worker(
        self,
        *,
        outbox_limit=10**6,
        outbox_limit_bytes=2**31,
        secret_keys=(SECRET_KEYS,),
        history=timedelta(days=90),
        egress_allow=("127.0.0.0/8",),
    ):
        """Replaces the worker without any hand-over, as after `kill -9` and the end of its leases."""
        owner_id = new_process_id()
        database = await self._stack.enter_async_context(Database(self.database_url, leases.application_of(owner_id)))
        self.resources = Resources(database, KeyRing(secret_keys), history, self.clock)
        senders = {"http": HttpSender([ip_network(each) for each in egress_allow]), "exec": ExecSender(self.commands)}
        senders = Senders(senders, self.resources.key_ring, "http://duecourse.invalid")
        self._stack.push_async_callback(senders.close)
        self.worker = Worker(
            self.resources,
            owner_id,
            senders,
            lambda events: self.best_effort.extend(json.loads(event.body) for event in events),
            outbox_limit=Amount(outbox_limit, outbox_limit_bytes),
            abilities=[*egress_allow, *self.commands],
        )
        self._stack.callback(self.worker.in_flight.abort)
        await self.record(history_days=history.days, audit_days=400)
        await self.sql("DELETE FROM worker")
        await self.sql("UPDATE partition_lease SET expires_at = 'epoch'")
        await self.worker.leases.run_once()
        await self.sql("UPDATE partition_lease SET expires_at = now() + interval '1 hour'")

    async def sql(self, query, *values):
        async with self.resources.database.connection() as conn:
            return await fetch_dicts(conn, query, values or None)

    async def record(self, **settings):
        """Sets the installation's recorded settings."""
        async with self.resources.database.connection() as conn:
            for name, value in settings.items():
                await installation.record(conn, name, value)

    # Time

    def move(self, seconds=0, *, to=None, **delta):
        """Moves the clock with no worker running."""
        self.clock.time = at(to) if to else self.now + timedelta(seconds=seconds, **delta)

    async def run_once(self, name):
        """Runs one pass of a loop, and returns how long it would sleep."""
        self._skipped_s += self.skip_s
        return await self.worker.by_name[name].run_once()

    async def step(self, *names):
        for name in names:
            await self.run_once(name)

    async def finish(self, name):
        """Steps a loop until it would sleep for longer than the tick's brief back-off."""
        while await self.run_once(name) < 0.06:
            pass

    async def settle(self, loops=EVERYDAY_LOOPS, *, land=True):
        """Steps the loops until a round changes nothing. Without `land`, attempts in flight are not awaited."""
        before = None
        while before != (before := await self._state()):
            await self.step(*loops)
            while land and not self.worker.in_flight.idle:
                await asyncio.sleep(0.002)
                await self.step("record")

    async def _state(self):
        # A round that only ends a tenant's throttling leaves its due rows to the next round's tick.
        return await self.sql(_FINGERPRINT), set(self.worker.context.shares.throttled)

    async def go(self, seconds=0, *, land=True, **move):
        self.move(seconds, **move)
        await self.settle(land=land)

    # What users and the platform do

    def change(self, tenant=TENANT, actor="operator"):
        return tenant_transaction(self.resources, tenant, actor, create=True)

    async def put(self, name="job", *, tenant=TENANT, dry_run=False, **fields):
        """`cron=`, `rrule=`, `every=` and `at=` stand for the recurrence."""
        recurrence = {kind: fields.pop(kind) for kind in ("cron", "rrule", "every", "anchor", "at") if kind in fields}
        async with self.change(tenant) as change:
            definition = Definition.model_validate({"recurrence": recurrence, **fields})
            return await schedules.save(change, name, definition, dry_run=dry_run)

    async def put_many(self, count, tenant=TENANT, prefix="job", **fields):
        items = [NamedDefinition.model_validate({"name": f"{prefix}-{n}", **fields}) for n in range(count)]
        await self.do(schedules.apply, items, None, tenant=tenant)

    async def do(self, operation, *arguments, tenant=TENANT, **options):
        async with self.change(tenant) as change:
            return await operation(change, *arguments, **options)

    async def pause(self, name="job", reason=None, **where):
        return await self.do(pauses.pause, name, reason, **where)

    async def resume(self, name="job", **where):
        return await self.do(pauses.resume, name, **where)

    async def delete(self, name="job", **where):
        await self.do(lifecycle.delete, name, **where)

    async def run_now(self, name="job", scheduled_at=None, **where):
        return await self.do(runs.run_now, name, scheduled_at, **where)

    async def redrive_all(self, *, tenant=TENANT, dry_run=False, **filters):
        async with self.change(tenant) as change:
            return await dead_letters.redrive_many(
                change, await dead_letters.select(change, **filters), dry_run=dry_run
            )

    async def backfill(self, first, last, name="job", **where):
        return (await self.do(backfills.start, name, at(first), at(last), **where)).backfill_id

    async def set_tenant(self, tenant=TENANT, **columns):
        async with self.change(tenant):
            pass
        for name, value in columns.items():
            await self.sql(f"UPDATE tenant SET {name} = %s WHERE tenant_id = %s", value, tenant)

    async def set_status(self, status, tenant=TENANT, admin_emails=None, occurred_at=None):
        [row] = await self.sql(
            """INSERT INTO tenant_status (tenant_id, status, occurred_at, admin_emails) VALUES (%s, %s, %s, %s)
               ON CONFLICT (tenant_id) DO UPDATE SET status = excluded.status, occurred_at = excluded.occurred_at
               RETURNING *""",
            *(tenant, status, occurred_at or self.now, admin_emails),
        )
        await self._record_blocks(tenant, streams.blocks.of_status(row), row["occurred_at"])

    async def set_entitlement(self, tenant=TENANT, occurred_at=None, **columns):
        await self.sql("INSERT INTO tenant_entitlement (tenant_id) VALUES (%s) ON CONFLICT DO NOTHING", tenant)
        for name, value in columns.items():
            value = json.dumps(value) if name == "limits" else value
            await self.sql(f"UPDATE tenant_entitlement SET {name} = %s WHERE tenant_id = %s", value, tenant)
        [row] = await self.sql("SELECT * FROM tenant_entitlement WHERE tenant_id = %s", tenant)
        await self._record_blocks(tenant, streams.blocks.of_entitlement(row), occurred_at or self.now)

    async def _record_blocks(self, tenant, causes, since):
        async with self.resources.database.connection() as conn:
            for cause, holds in causes.items():
                await blocks.record(conn, BlockState(tenant, cause, holds, since), self.now)

    async def block(self, blocked_reason, tenant=TENANT):
        """Blocks the tenant as the platform does for that cause."""
        if blocked_reason == "tenant_suspended":
            await self.set_status("suspended", tenant)
        elif blocked_reason == "not_entitled":
            await self.set_entitlement(tenant, enabled=False)
        else:
            await self.set_entitlement(tenant, verdict="exceeded", verdict_version=0)

    async def unblock(self, tenant=TENANT):
        await self.set_status("active", tenant)
        await self.set_entitlement(tenant, enabled=True, verdict=None)

    async def add_target(self, endpoint, name="hook", *, tenant=TENANT, kind="http", state="verified"):
        """Gives its secret."""
        await self.set_tenant(tenant)
        secret = new_secret()
        await self.sql(
            """INSERT INTO target (target_id, tenant_id, name, kind, endpoint, verification_state, secret, timeout_s,
                                   created_at, updated_at) VALUES (%s, %s, %s, %s, %s, %s, %s, 60, now(), now())""",
            *(new_id(), tenant, name, kind, endpoint, state, self.resources.key_ring.encrypt(tenant, secret.encode())),
        )
        return secret

    async def add_calendar(self, name, content, tenant=TENANT):
        await self.set_tenant(tenant)
        await self.sql(
            "INSERT INTO calendar (tenant_id, name, content, created_at, updated_at) VALUES (%s, %s, %s, now(), now())",
            *(tenant, name, json.dumps(content)),
        )

    # What can be seen

    async def runs(self, name="job", tenant=TENANT):
        """Rows of `history_row`, oldest first, each with its `id`, `key` and `version`."""
        rows = await self.sql(
            """SELECT h.*, v.number AS version FROM history_row h JOIN trigger_version v USING (version_id)
                WHERE h.tenant_id = %s AND v.name = %s ORDER BY scheduled_instant, sequence""",
            *(tenant, name),
        )
        for row in rows:
            row["id"] = run_id(row["trigger_id"], row["scheduled_instant"], row["sequence"])
            row["key"] = parse_run_id(tenant, row["id"])
        return rows

    async def story(self, name="job", tenant=TENANT):
        """Each run in a line, such as "09:01:00 skipped overlap" or "09:01:00-09:05:00 skipped missed"."""
        lines = []
        for run in await self.runs(name, tenant):
            when = f"{run['scheduled_instant']:%H:%M:%S}"
            when += f"-{run['missed_through']:%H:%M:%S}" if run["missed_through"] else ""
            origin = None if run["origin"] == "sched" else run["origin"]
            lines.append(" ".join(filter(None, [when, origin, run["state"], run["cause"]])))
        return lines

    async def trigger(self, name="job", tenant=TENANT):
        rows = await self.sql(
            "SELECT * FROM trigger WHERE tenant_id = %s AND name = %s ORDER BY created_at", tenant, name
        )
        return rows[-1]

    async def events(self, kind=None):
        """The outbox's events and then the best-effort ones, each checked against its contract."""
        stored = [json.loads(row["body"]) for row in await self.sql("SELECT body FROM outbox ORDER BY id")]
        events = [event for event in stored + self.best_effort if kind in (None, event["type"])]
        for event in events[:50]:
            assert_valid_event(event)
        return events

    async def data(self, kind):
        return [event["data"] for event in await self.events(f"schedule.{kind}")]

    async def explain(self, when, name="job", tenant=TENANT):
        text = when if isinstance(when, str) and "T" in when else at(when).isoformat()
        async with self.resources.database.connection() as conn:
            return await explain(conn, self.resources, tenant, name, text)

    async def faults(self, tenant=None, since=None):
        return [
            finding.discrepancy async for finding in verify.verify(self.resources, tenant, since, verify.VerifyCounts())
        ]


@asynccontextmanager
async def open_world(database_url, start=START):
    async with AsyncExitStack() as stack:
        world = World(database_url, start, stack)
        await world.new_worker()
        yield world
