"""Hours of random outages, blocks and recoveries through the API, after which no owed run may have vanished.

`test_simulation.py` predicts each instant's fate exactly, so its load has no failing targets. This one has them, and
is judged by the fault suite's checks.
"""

import os
import random
from dataclasses import replace
from functools import partial

import psycopg
import pytest

from tests.faults.checks import decisions, deliveries, describe, owed, violations
from tests.faults.checks.events import TRIGGERED
from tests.faults.client import Client
from tests.faults.gathering import read_tables
from tests.faults.history import Event, History, Request, Standing
from tests.faults.model import BARS
from tests.faults.population import instant_text
from tests.support.api import running_api
from tests.support.processes import SECRET_KEYS, TOKEN
from tests.support.receiver import receiving
from tests.support.usage import exact_usage
from tests.support.world import open_world

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "2")))
STEPS = 70
QUOTAS = {"free": {}, "rated": {"quota_dispatch_per_s": 12, "catchup_rate_pct": 25}}
CHECKS = [
    owed.no_owed_run_vanishes,
    owed.no_instant_runs_under_two_ids,
    decisions.each_instant_has_one_decision,
    decisions.nothing_runs_under_the_wrong_version,
    decisions.what_is_skipped_for_a_block_came_due_in_it,
    decisions.verify_agrees,
    deliveries.attempts_stay_within_budget,
    deliveries.what_counts_as_delivered_arrived,
]

_UNSETTLED = """
    SELECT (SELECT count(*) FROM open_run) + (SELECT count(*) FROM backfill WHERE state = 'running')
         + (SELECT count(*) FROM due_index_row WHERE next_instant <= %s OR deferred_after IS NOT NULL) AS count
"""


class Simulation:
    def __init__(self, world, client, receiver, history):
        self.world, self.client, self.receiver, self.history = world, client, receiver, history
        self.dice = random.Random(history.seed)
        self.recurring, self.one_offs, self.paused = [], [], []
        self.blocked = {}

    @property
    def now(self):
        return self.world.now.timestamp()

    async def write(self, kind, schedule, body=None):
        self.world.move(0.013)
        return await self.client.write(kind, *schedule, body)

    def definition(self, recurrence):
        dice = self.dice
        horizon = dice.choice([{}, {}, {"catchup_horizon_s": 900}])
        return horizon | {
            "recurrence": recurrence,
            "payload": {"written": len(self.history.writes)},
            "target": dice.choice([None, "hook", "hook"]),
            "late_after_s": dice.choice([60, 60, 600]),
            "missed_policy": dice.choice(["skip", "latest", "latest", "all", "all"]),
            "overlap_policy": dice.choice(["allow"] * 4 + ["skip", "buffer_one", "buffer_all", "replace"]),
            "attempt_budget": dice.choice([1, 2, 3]),
            "backoff_s": dice.choice([30, 600]),
            "disable_after_failures": dice.choice([None, 1, 3]),
            "disable_after_s": 0,
            "deadline_s": dice.choice([None, None, 120, 1200]),
        }

    def every(self):
        return {"every": f"PT{self.dice.choice([240, 420, 1500])}S", "anchor": "2027-01-01T00:00:00Z"}

    def new_name(self, kind):
        return self.dice.choice(list(QUOTAS)), f"{kind}-{len(self.history.writes)}"

    def any_schedule(self):
        return self.dice.choice(self.recurring + self.one_offs[-3:])

    async def create(self):
        schedule = self.new_name("job")
        if await self.write("put", schedule, self.definition(self.every())):
            self.recurring.append(schedule)

    async def create_one_off(self):
        schedule = self.new_name("once")
        definition = self.definition({"at": instant_text(self.now + self.dice.uniform(2, 900))})
        if await self.write("put", schedule, definition | {"delete_when_done": self.dice.random() < 0.5}):
            self.one_offs.append(schedule)

    async def edit(self):
        await self.write("put", self.dice.choice(self.recurring), self.definition(self.every()))

    async def delete(self):
        if len(self.recurring) > 4:
            await self.write("delete", self.recurring.pop(self.dice.randrange(len(self.recurring))))
        await self.create()

    async def pause(self):
        self.paused.append(self.any_schedule())
        await self.write("pause", self.paused[-1])

    async def resume(self):
        """One that its owner paused or, if there is none, one that the breaker may have paused."""
        schedule = self.paused.pop(0) if self.paused else self.any_schedule()
        await self.write("resume", schedule, {"catch_up": self.dice.random() < 0.6})

    async def run(self):
        await self.write("run", self.any_schedule())

    async def backfill(self):
        first, last = sorted(self.now - self.dice.uniform(1, 3600) for _ in range(2))
        await self.write("backfill", self.any_schedule(), {"from": instant_text(first), "to": instant_text(last)})

    async def redrive(self):
        schedule = self.any_schedule()
        await self.write("redrive", schedule, {"schedule": schedule[1], "include_paused": self.dice.random() < 0.5})

    async def dismiss(self):
        schedule = self.any_schedule()
        await self.write("dismiss", schedule, {"schedule": schedule[1]})

    async def block(self):
        tenant, blocked_reason = self.dice.choice(list(QUOTAS)), self.dice.choice(list(BARS))
        await self.world.block(blocked_reason, tenant)
        self.blocked.setdefault(tenant, []).append(blocked_reason)
        self.history.projected.append(Standing(tenant, BARS[blocked_reason][0], (), BARS[blocked_reason][1], self.now))

    async def unblock(self):
        while self.blocked:
            tenant, bars = self.blocked.popitem()
            await self.world.unblock(tenant)
            self.history.projected += [
                Standing(tenant, BARS[blocked_reason][0], (), None, self.now) for blocked_reason in bars
            ]

    async def change_the_receivers_answer(self):
        self.receiver.status = self.dice.choice([200, 200, 503, 503, 400])

    async def work(self):
        seen = len(self.receiver.requests)
        await self.world.settle()
        for request in self.receiver.requests[seen:]:
            attempt, payload = request.data["attempt"], request.data["payload"]
            self.history.requests.append(
                Request("http", request.id, attempt, payload, self.now, self.receiver.status == 200)
            )

    async def live(self):
        dice = self.dice
        acts = [self.edit, self.delete, self.run, self.dismiss]
        acts += [self.create_one_off, self.pause, self.backfill, self.redrive, self.block] * 2
        acts += [self.resume, self.unblock, self.change_the_receivers_answer] * 3
        for _ in range(7):
            await self.create()
        for _ in range(STEPS):
            self.world.move(dice.choice([3, 20, 50, 130, 240] * 3 + [1200, 3000]))
            for act in dice.choices(acts, k=dice.randint(1, 4)):
                await act()
            if dice.random() < 0.8:
                await self.work()

    async def live_between_passes(self):
        """Users and the platform act between single passes of the loops, which seldom get to finish their work."""
        dice = self.dice
        acts = [self.create_one_off, self.delete, self.pause, self.resume, self.resume, self.run, self.work]
        acts += [self.block, self.unblock] * 3 + [self.edit] * 8
        acts += [partial(self.world.step, loop) for loop in ("tick", "tick", "suspension", "deferrals") * 2]
        for _ in range(5):
            await self.create()
        for act in dice.choices(acts, k=4 * STEPS):
            self.world.move(dice.choice([1, 20, 130, 240]))
            await act()

    async def recover(self):
        """Ends every stop but the pauses, and waits for the backlogs while the schedules keep firing."""
        self.receiver.status = 200
        await self.unblock()
        for _ in range(300):
            self.world.move(60)
            await self.work()
            if await self.world.sql(_UNSETTLED, self.world.now) == [{"count": 0}]:
                return
        pytest.fail("the backlogs never drained")

    async def gather(self):
        history = self.history
        history.ended = self.now
        with psycopg.connect(self.world.database_url) as connection:
            read_tables(connection, history)
        for event in await self.world.events(TRIGGERED):
            facts = {"type": TRIGGERED, "run": event["data"]["run_id"], "payload": event["data"]["payload"]}
            history.events.append(Event(**dict.fromkeys(Event._fields) | facts))
        for tenant in QUOTAS:
            history.dead_letters += await self.client.dead_letters(tenant)
        history.verify_findings = await self.world.faults()


async def simulate(database_url, seed, live):
    history = History(seed=seed)
    async with (
        open_world(database_url) as world,
        running_api(database_url, world.clock, token=TOKEN, secret_keys=SECRET_KEYS) as api,
        receiving() as receiver,
    ):
        for tenant, quotas in QUOTAS.items():
            await api.put(f"/v1/tenants/{tenant}", quotas)
            target = {"kind": "http", "endpoint": receiver.url, "verified": True, "timeout_s": 60}
            await api.put(f"/v1/tenants/{tenant}/targets/hook", target)
        client = Client([api.url], history, lambda: world.now.timestamp())
        try:
            simulation = Simulation(world, client, receiver, history)
            await live(simulation)
            await simulation.recover()
            await simulation.gather()
            assert await exact_usage(world)
        finally:
            await client.close()
    return history


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_owed_run_vanishes_and_the_check_notices_when_evidence_does(database_url, seed, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "scheduler.decisions.scheduling.planner.CATCH_UP_WAITING", 5
    )  # so that a catch-up of an hour is a long one
    history = await simulate(database_url, seed, Simulation.live)
    history.save(tmp_path / "history.gz")

    found = violations(history, CHECKS)
    assert not found, f"{describe(found)}\nThe history is in {tmp_path}"
    assert len({run.cause for run in history.runs}) >= 5, "the simulation should meet most of a run's ends"

    ran = next(run for run in history.runs if run.state == "succeeded" and run.sequence == 0)
    silenced = replace(
        history,
        requests=[request for request in history.requests if request.run != ran.id],
        events=[event for event in history.events if event.run != ran.id],
    )
    assert any(ran.id in finding for finding in owed.no_owed_run_vanishes(silenced))
    unasked = replace(history, writes=[write for write in history.writes if write.kind != "pause"], dead_letters=[])
    assert any(owed.no_owed_run_vanishes(unasked))


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_owed_run_vanishes_whichever_loop_comes_first(database_url, seed, tmp_path):
    history = await simulate(database_url, seed, Simulation.live_between_passes)
    history.save(tmp_path / "history.gz")
    found = violations(history, CHECKS)
    assert not found, f"{describe(found)}\nThe history is in {tmp_path}"
