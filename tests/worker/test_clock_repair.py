"""The rules for steps of the clock, and the repair of what a wrong clock left behind."""

from datetime import timedelta

import pytest

from scheduler.decisions.installation.clock_steps import ClockState, Reading, observe
from tests.support.usage import exact_usage
from tests.support.world import at

START = at("09:00:00")
HOUR, DAY = 3600, 86_400


class Machine:
    """One process, its two clocks and the database's."""

    def __init__(self, wall_s=0):
        self.database_s, self.wall_s, self.monotonic_s = 0, wall_s, 0
        self.state, self.last, self.events = ClockState(), None, []
        self.passes(0)

    def passes(self, seconds, *, database=0, wall=0, restart=False):
        """The keywords are steps."""
        self.database_s += seconds + database
        self.wall_s += seconds + wall
        self.monotonic_s += seconds
        reading = Reading(self.now, self.monotonic_s, self.monotonic_s, self.database_s - self.wall_s)
        self.state, event = observe(self.state, reading, None if restart else self.last)
        self.last = reading
        self.events += [event] if event else []
        return self

    @property
    def now(self):
        return START + timedelta(seconds=self.database_s)


@pytest.mark.parametrize("restart", [False, True], ids=["sleep or freeze", "downtime"])
@pytest.mark.parametrize("wall_s", [0, 600], ids=["in step", "always ten minutes off"])
def test_time_that_really_passed_is_no_step(restart, wall_s):
    assert Machine(wall_s).passes(400 * DAY, restart=restart).events == []


def test_a_process_whose_own_clock_is_wrong_stops_nothing():
    assert Machine().passes(1, wall=DAY).passes(30, wall=-3 * DAY, restart=True).events == []


def test_a_paused_virtual_machine_believes_the_processes_that_went_on():
    machine = Machine()
    machine.state = ClockState(seen_at=START + timedelta(hours=8))
    assert machine.passes(1, database=8 * HOUR).events == []


@pytest.mark.parametrize("step_s", [DAY, -DAY])
@pytest.mark.parametrize("restarts", [(False, False), (True, False), (False, True), (True, True)])
def test_a_step_of_the_database_alone_stands_until_the_clock_returns(step_s, restarts):
    machine = Machine().passes(30, database=step_s, restart=restarts[0]).passes(600).passes(600, restart=True)
    assert (machine.events, machine.state.step_s) == (["step"], step_s)
    assert machine.passes(30, database=-step_s, restart=restarts[1]).events == ["step", "return"]


def test_a_virtual_machine_that_slept_goes_on_after_a_minute_and_drops_nothing_for_a_day():
    machine = Machine().passes(1, database=3 * DAY).passes(2, wall=3 * DAY).passes(50)
    assert machine.events == ["step"]
    assert machine.passes(10).events == ["step", "accept"]
    assert not machine.state.may_drop(machine.passes(23 * HOUR).now)
    assert machine.state.may_drop(machine.passes(2 * HOUR).now)


@pytest.mark.parametrize("step_s", [365 * DAY, -DAY])
def test_a_step_of_the_whole_machine_that_no_sleep_explains_needs_the_operator(step_s):
    assert Machine().passes(1, database=step_s, wall=step_s).passes(HOUR).events == ["step"]


def test_a_clock_that_takes_back_what_was_accepted_needs_no_operator():
    machine = Machine().passes(1, database=DAY, wall=DAY).passes(60).passes(1, database=-DAY, wall=-DAY).passes(1)
    assert machine.events == ["step", "accept", "step", "accept"]


async def a_day_ahead_and_back(world):
    await world.go(days=1)
    await world.go(12)
    world.move(to="09:00:30")


async def test_schedules_from_the_future_are_reported_and_then_run_in_their_time(world):
    await world.put(cron="*/5 * * * *", missed_policy="skip", max_runs=3)
    await world.put("once", at="2027-01-05T09:07:00Z", missed_policy="skip")
    await a_day_ahead_and_back(world)
    assert ["in the future" in fault.detail for fault in await world.faults()] == [True, True]

    await world.finish("clock_repair")
    assert await world.faults() == []
    for time in ("09:05:00", "09:07:00", "09:10:00"):
        await world.go(to=time)
    assert (await world.story())[:2] == ["09:05:00 succeeded", "09:10:00 succeeded"]
    assert await world.story("once") == ["09:07:00 succeeded"]
    assert await exact_usage(world)
    assert await world.faults() == []


async def test_a_run_that_went_out_early_is_not_sent_again(world):
    await world.put(at="2027-01-06T09:00:00Z")
    await a_day_ahead_and_back(world)
    await world.finish("clock_repair")
    assert await world.faults() == []

    await world.go(to="2027-01-06T09:00:00Z")
    assert (await world.story(), len(await world.data("triggered"))) == (["09:00:00 succeeded"], 1)
    assert await world.faults() == []


async def test_changes_and_retries_that_were_stamped_in_the_future_take_effect_now(world, hook):
    await world.put("paused", cron="* * * * *")
    world.move(days=1)
    await world.pause("paused")
    await world.put(cron="* * * * *")
    await world.put("retried", cron="0 0 1 1 *", target="hook")
    hook.script = [503]
    await world.run_now("retried", at("09:00:00"))
    await world.settle()
    world.move(to="09:00:30")

    await world.finish("clock_repair")
    await world.go(to="09:01:00")
    assert await world.story() == ["09:01:00 succeeded"]
    assert [line for line in await world.story("paused") if line.startswith("09:01")] == []
    assert await world.story("retried") == ["09:00:00 manual succeeded"]
    assert await world.faults() == []


async def test_a_block_that_began_or_ended_in_the_future_does_so_now(world):
    await world.put(cron="* * * * *")
    began = world.now
    await world.block("tenant_suspended")
    world.move(days=1)
    await world.unblock()
    await world.block("not_entitled")
    world.move(to="09:00:30")

    await world.finish("clock_repair")
    assert await world.sql("SELECT began_at, ended_at FROM tenant_block ORDER BY id") == [
        {"began_at": began, "ended_at": world.now},
        {"began_at": world.now, "ended_at": None},
    ]
    assert not await world.sql("SELECT id FROM tenant_block WHERE greatest(held_from, held_until) > %s", world.now)


async def test_history_is_not_dropped_during_a_step_or_just_after_a_long_gap(world):
    await world.put(at="2027-01-05T12:00:00Z")
    await world.go(to="12:00:00")
    world.move(days=365)
    for doubt, values in [("step_s = 1e7", []), ("step_s = NULL, gap_from = %s, gap_to = %s", [START, world.now])]:
        await world.sql(f"UPDATE clock_state SET {doubt}", *values)
        await world.finish("retention")
        assert await world.story() == ["12:00:00 succeeded"]
    world.move(days=1)
    await world.finish("retention")
    assert await world.story() == []
