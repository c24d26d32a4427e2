"""Weeks of random life on real Postgres, across three zones' clock changes, against an independent model."""

import os
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from scheduler.operations import calendar_moves
from tests.support.calendars import save_calendar
from tests.support.world import open_world
from tests.worker.model import FIRST_DAY, FOREVER, GRID, Closed, Schedule, Terms

USUAL_SEEDS = 2
SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", USUAL_SEEDS)))
ZONES = ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "UTC"]
TENANTS = ["acme", "globex"]
DUTIES = ["suspension", "tick", "throttled_tick", "backfill", "dispatch"]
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
        dice.random() < 0.7,
        *(random_moves(dice) if dice.random() < 0.6 else ("skip", 0)),
    )


def random_moves(dice):
    on_excluded = dice.choice(["skip", "next", "previous", "modified_next", "modified_previous"])
    return on_excluded, dice.choice([0, 0, 0, 1, -1, 2, -2])


def content_of(closed):
    nights = [{"days": ["wed"], "to": "02:00"}] * closed.wednesday_nights
    return {"dates": sorted(map(str, closed.dates)), "weekly": [{"days": ["sat", "sun"]}, *nights]}


def fields_of(terms):
    numbers = ",".join(map(str, terms.numbers))
    recurrence = {
        "fixed": {"cron": f"30 {numbers} * * *"},
        "wild": {"cron": f"*/30 {numbers} * * *"},
        "every": {"every": f"PT{30 * terms.numbers[0]}M", "anchor": FIRST_DAY.isoformat()},
    }[terms.kind]
    plain = ("zone", "missed_policy", "late_after_s", "catchup_horizon_s", "max_runs", "on_excluded", "offset_days")
    return recurrence | {name: getattr(terms, name) for name in plain} | {"calendars": ["closed"] * terms.uses_calendar}


class Simulation:
    def __init__(self, world, dice, monkeypatch):
        self.world, self.dice, self.monkeypatch = world, dice, monkeypatch
        self.closed = dict.fromkeys(TENANTS, Closed())
        self.schedules = {}
        self.suspended = dict.fromkeys(TENANTS, False)
        self.suspensions = {tenant: [] for tenant in TENANTS}

    async def create(self, tenant):
        if not self.suspended[tenant]:
            name, terms = f"job-{len(self.schedules)}", random_terms(self.dice)
            await self.world.put(name, tenant=tenant, **fields_of(terms))
            self.schedules[tenant, name] = Schedule([(self.world.now, terms)], self.world.now)
            self.schedules[tenant, name].plan(self.closed[tenant], self.world.now)

    async def edit_calendar(self, tenant):
        """Add or remove a holiday near the present. Sometimes the tick meets a schedule before its batch."""
        dice, now, closed = self.dice, self.world.now, self.closed[tenant]
        day = (now + timedelta(days=dice.randint(-2, 4))).date()
        near = [each for each in sorted(closed.dates) if abs((each - day).days) < 4]
        dates = closed.dates ^ {dice.choice(near) if len(near) > dice.randint(0, 2) else day}
        self.closed[tenant] = closed = Closed(dates, closed.wednesday_nights ^ (dice.random() < 0.2))
        with self.monkeypatch.context() as patch:
            patch.setattr(calendar_moves, "BATCH", dice.choice([0, 1, 200]))
            await save_calendar(self.world, "closed", content_of(closed), tenant)
        for (owner, _), schedule in self.schedules.items():
            if owner == tenant:
                schedule.plan(closed, now)

    async def set_suspended(self, tenant, suspended):
        if suspended and not self.suspended[tenant]:
            self.suspensions[tenant].append([self.world.now, FOREVER])
        elif self.suspended[tenant] and not suspended:
            self.suspensions[tenant][-1][1] = self.world.now
        self.suspended[tenant] = suspended
        await self.world.set_status("suspended" if suspended else "active", tenant)

    async def work(self, batches=True):
        if batches:
            await self.world.finish("calendar_moves")
        await self.world.settle(DUTIES)
        for (tenant, _), schedule in self.schedules.items():
            schedule.work(self.world.now, self.suspensions[tenant])

    async def act(self):
        world, dice, now = self.world, self.dice, self.world.now
        (tenant, name), schedule = dice.choice(
            [each for each in self.schedules.items() if each[1].deleted_at == FOREVER]
        )
        roll, barred = dice.random(), self.suspended[tenant]
        if roll < 0.35:
            current, (on_excluded, offset_days) = schedule.versions[-1][1], random_moves(dice)
            moved = replace(current, on_excluded=on_excluded, offset_days=offset_days)
            terms = dice.choice([random_terms(dice)] * 3 + [moved, moved, replace(current, late_after_s=61), current])
            await world.put(name, tenant=tenant, **fields_of(terms))
            schedule.edit(terms, self.closed[tenant], now)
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
            await world.finish("calendar_moves")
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
            if dice.random() < 0.3:
                await self.edit_calendar(dice.choice(TENANTS))
                if not down_for and dice.random() < 0.5:
                    await self.work(batches=False)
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
async def test_the_stored_runs_verify_and_explain_agree_with_the_model(database_url, seed, monkeypatch):
    dice = random.Random(seed)
    async with open_world(database_url, START) as world:
        simulation = Simulation(world, dice, monkeypatch)
        for tenant in TENANTS:
            await save_calendar(world, "closed", content_of(Closed()), tenant)
            for _ in range(4):
                await simulation.create(tenant)
        await simulation.live()

        assert await world.faults() == []
        fates = set()
        for (tenant, name), schedule in simulation.schedules.items():
            decided, backfilled = {}, {}
            for run in await world.runs(name, tenant):
                first, fate = run["scheduled_instant"], (run["state"], run["cause"], run["version"])
                assert run["moved_from"] == schedule.moved_from(first), (name, first)
                if run["origin"] == "backfill":
                    backfilled[first] = run["version"]
                    continue
                covered = {first} | {i for i in schedule.decided if first <= i <= (run["missed_through"] or first)}
                assert not covered & decided.keys()
                # A missed stretch takes in the instants that a calendar excludes.
                excluded = {i for i in covered if run["missed_through"] and schedule.excludes(i)}
                decided |= dict.fromkeys(covered, fate) | dict.fromkeys(excluded, ("skipped", "calendar", fate[2]))
                fates.add(fate[:2])
            assert (decided, backfilled) == (schedule.decided, schedule.backfilled), name

            past = [instant for instant in GRID if instant <= world.now]
            named = [instant for instant in past if schedule.exists_at(instant)]
            moved = [original for instant in named if (original := schedule.moved_from(instant))]
            for instant in (
                dice.sample(named, min(len(named), 30))
                + dice.sample(past, 10)
                + dice.sample(moved, min(len(moved), 10))
            ):
                if (turn := schedule.turn_of(instant)) <= world.now:
                    explanation = await world.explain(instant, name, tenant)
                    assert explanation.verdict == schedule.verdict(turn), explanation.summary
        if seed < USUAL_SEEDS:
            assert len(fates) >= 5, "the simulation should meet most of an instant's fates"
            assert await world.sql("SELECT 1 FROM trigger_placement WHERE carried <> '[]'"), "and edits that carry runs"
