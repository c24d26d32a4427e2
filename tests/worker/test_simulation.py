"""Weeks of random life on real Postgres, across three zones' clock changes, against an independent model."""

import os
import random
from datetime import timedelta

import pytest

from tests.support.world import open_world
from tests.worker.model import FIRST_DAY, FOREVER, GRID, Schedule, Terms

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "2")))
ZONES = ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "UTC"]
TENANTS = ["acme", "globex"]
DUTIES = ["suspension", "tick", "backfill", "dispatch"]
START, END = FIRST_DAY + timedelta(days=8, seconds=0.25), FIRST_DAY + timedelta(days=36)


def random_terms(dice):
    kind = dice.choice(["fixed", "fixed", "wild", "every"])
    hours = tuple(sorted({dice.choice([1, 2]), *dice.sample(range(24), dice.randint(0, 4))}))
    return Terms(
        kind,
        (dice.choice([3, 7, 48]),) if kind == "every" else hours,
        dice.choice(ZONES),
        dice.choice(["skip", "latest", "all"]),
        dice.choice([60, 3600, 6 * 3600]),
        dice.choice([3 * 3600, 86_400, 30 * 86_400]),
        dice.choice([None, None, None, 10, 40]),
        dice.random() < 0.25,
    )


def fields_of(terms):
    numbers = ",".join(map(str, terms.numbers))
    recurrence = {
        "fixed": {"cron": f"30 {numbers} * * *"},
        "wild": {"cron": f"*/30 {numbers} * * *"},
        "every": {"every": f"PT{30 * terms.numbers[0]}M", "anchor": FIRST_DAY.isoformat()},
    }[terms.kind]
    plain = ("zone", "missed_policy", "late_after_s", "catchup_horizon_s", "max_runs")
    return recurrence | {name: getattr(terms, name) for name in plain} | {"calendars": ["weekend"] * terms.no_weekends}


class Simulation:
    def __init__(self, world, dice):
        self.world, self.dice = world, dice
        self.schedules = {}
        self.suspended = dict.fromkeys(TENANTS, False)
        self.status_since = dict.fromkeys(TENANTS, START)

    async def create(self, tenant):
        if not self.suspended[tenant]:
            name, terms = f"job-{len(self.schedules)}", random_terms(self.dice)
            await self.world.put(name, tenant=tenant, **fields_of(terms))
            self.schedules[tenant, name] = Schedule([(self.world.now, terms)], self.world.now)

    async def set_suspended(self, tenant, suspended):
        self.suspended[tenant], self.status_since[tenant] = suspended, self.world.now
        await self.world.set_status("suspended" if suspended else "active", tenant)

    async def work(self):
        await self.world.settle(DUTIES)
        for (tenant, _), schedule in self.schedules.items():
            schedule.work(self.world.now, self.suspended[tenant], self.status_since[tenant])

    async def act(self):
        world, dice, now = self.world, self.dice, self.world.now
        (tenant, name), schedule = dice.choice(
            [each for each in self.schedules.items() if each[1].deleted_at == FOREVER]
        )
        roll, barred = dice.random(), self.suspended[tenant]
        if roll < 0.35:
            terms = random_terms(dice) if dice.random() < 0.85 else schedule.versions[-1][1]
            await world.put(name, tenant=tenant, **fields_of(terms))
            schedule.edit(terms, now)
        elif roll < 0.47:
            await world.pause(name, tenant=tenant)
            schedule.pause(now)
        elif roll < 0.55 or (barred and roll < 0.9):
            await self.set_suspended(tenant, not barred)
        elif roll < 0.8:
            await world.resume(name, tenant=tenant)
            schedule.resume(now)
        elif roll < 0.9:
            first, last = sorted(now - timedelta(hours=dice.uniform(0, 96)) for _ in range(2))
            await world.backfill(first, last, name, tenant=tenant)
            await self.work()
            schedule.backfill(first, last)
        elif roll < 0.93 and not barred:
            await world.delete(name, tenant=tenant)
            schedule.delete(now)
            await self.create(tenant)
        elif roll >= 0.97:
            await self.work()
            await self.step_the_clock_back()

    async def step_the_clock_back(self):
        now = self.world.now
        self.world.move(hours=-self.dice.uniform(0, 3))
        await self.world.settle(DUTIES)
        self.world.move(to=now)

    async def live(self):
        world, dice = self.world, self.dice
        down_for = 0
        while world.now < END:
            # Landing on the grid itself tries the moment at which an instant and a change coincide.
            landing = dice.choice([instant for instant in GRID if instant > world.now][:12])
            world.move(to=landing + timedelta(seconds=dice.choice([0, 0, 0.004, 30, 61, 900])))
            if dice.random() < 0.7:
                await self.act()
            if down_for:
                down_for -= 1
            else:
                await self.work()
                down_for = dice.choice([0] * 10 + [3, 15])
        for tenant in TENANTS:
            await self.set_suspended(tenant, False)
        await self.work()


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_stored_runs_verify_and_explain_agree_with_the_model(database_url, seed):
    dice = random.Random(seed)
    async with open_world(database_url, START) as world:
        simulation = Simulation(world, dice)
        for tenant in TENANTS:
            await world.add_calendar("weekend", {"weekly": [{"days": ["sat", "sun"]}]}, tenant)
            for _ in range(4):
                await simulation.create(tenant)
        await simulation.live()

        assert await world.faults() == []
        fates = set()
        for (tenant, name), schedule in simulation.schedules.items():
            decided, backfilled = {}, {}
            for run in await world.runs(name, tenant):
                first, fate = run["scheduled_instant"], (run["state"], run["cause"], run["version"])
                if run["origin"] == "backfill":
                    backfilled[first] = run["version"]
                    continue
                covered = {first} | {i for i in schedule.decided if first <= i <= (run["missed_through"] or first)}
                assert not covered & decided.keys()
                # A missed stretch takes in the instants that a calendar excludes.
                excluded = {i for i in covered if run["missed_through"] and schedule.version_at(i)[1].excludes(i)}
                decided |= dict.fromkeys(covered, fate) | dict.fromkeys(excluded, ("skipped", "calendar", fate[2]))
                fates.add(fate[:2])
            assert (decided, backfilled) == (schedule.decided, schedule.backfilled), name

            past = [instant for instant in GRID if instant <= world.now]
            named = [instant for instant in past if schedule.exists_at(instant)]
            for instant in dice.sample(named, min(len(named), 40)) + dice.sample(past, 10):
                explanation = await world.explain(instant, name, tenant)
                assert explanation.verdict == schedule.verdict(instant), explanation.summary
        assert len(fates) >= 5, "the simulation should meet most of an instant's fates"
