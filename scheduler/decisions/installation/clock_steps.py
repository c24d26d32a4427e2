"""Telling a step of the database's clock from time that has really passed.

Each process compares the database's time with its own monotonic clock, which goes on through a freeze, an outage of
Postgres and the machine's sleep. The first to see a step records it in `clock_state`, and the others adopt the record.
The step ends when the clock returns or the operator confirms it.

Two cases have no monotonic witness, and there the process's wall clock is the evidence:

- A process that starts after downtime trusts the database's time unless its own clock contradicts it.
- A virtual machine's monotonic clock stops while its host sleeps, so its waking looks like a step. A step forward of
  up to `LONGEST_SLEEP` is therefore accepted once every process's wall clock has agreed with it for `PROBATION`.

Time that was accepted without a witness is remembered as a gap, in case the clock takes it back.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

SMALLEST_STEP = timedelta(seconds=10)
PROBATION = timedelta(seconds=60)
LONGEST_SLEEP = timedelta(days=30)
REMEDY = "correct the clock, or run `duecourse clock confirm` if the new time is right"

_STEP_S = SMALLEST_STEP.total_seconds()
_WALL_CLOCKS_AGREE_S = 60
_DRIFT = 0.001  # twice the rate at which NTP slews a clock
_SHORTEST_GAP = timedelta(hours=1)
_DAY = timedelta(days=1)

Event = Literal["step", "return", "accept"]


@dataclass(frozen=True)
class ClockState:
    generation: int = 0  # rises with each event, so that only one process reports it
    seen_at: datetime | None = None  # the latest reading
    skew_s: float = 0  # the database's time minus a process's wall clock, while there was no step
    step_s: float | None = None  # how far the clock is from where it should be
    stepped_from: datetime | None = None  # the last time before the step
    doubted_at: datetime | None = None  # when a wall clock last contradicted the step
    gap_from: datetime | None = None
    gap_to: datetime | None = None

    def may_drop(self, now: datetime) -> bool:
        """Return whether retention may delete. It waits a day after a gap of over a day, which may yet prove wrong."""
        return self.step_s is None and not self.follows_long_gap(now)

    def follows_long_gap(self, now: datetime) -> bool:
        return bool(self.gap_from and self.gap_to and self.gap_to - self.gap_from > _DAY > now - self.gap_to)


class Reading(NamedTuple):
    """The database's time, with this process's monotonic clock from before and after the query."""

    time: datetime
    asked_s: float
    answered_s: float
    skew_s: float


def step_between(earlier: Reading, later: Reading) -> float:
    """Return by how many seconds the database's clock stepped between two readings. A small step counts as 0."""
    moved_s = (later.time - earlier.time).total_seconds()
    least_s, most_s = later.asked_s - earlier.answered_s, later.answered_s - earlier.asked_s
    step_s = moved_s - min(max(moved_s, least_s), most_s)
    return step_s if abs(step_s) > _STEP_S + most_s * _DRIFT else 0


def observe(state: ClockState, reading: Reading, earlier: Reading | None) -> tuple[ClockState, Event | None]:
    """Return the state after a reading. `earlier` is the process's last reading, if that was of this generation."""
    now = reading.time
    if state.seen_at is None:
        return replace(state, seen_at=now, skew_s=reading.skew_s), None
    agrees = min(abs(reading.skew_s), abs(reading.skew_s - state.skew_s)) <= _WALL_CLOCKS_AGREE_S
    recorded_s = state.step_s or 0
    if abs(now - state.seen_at) <= SMALLEST_STEP:
        step_s = recorded_s  # whatever this process measured, the others saw time pass evenly
    elif earlier:
        step_s = recorded_s + step_between(earlier, reading)
    else:
        step_s = _unwitnessed_step(state, state.seen_at, reading, agrees)
        if not step_s and not recorded_s:
            state = _with_gap(state, state.seen_at, now)
    state = replace(state, seen_at=now)

    if abs(step_s) <= _STEP_S:
        return (_ended(state), "return") if recorded_s else (replace(state, skew_s=reading.skew_s), None)
    if abs(step_s - recorded_s) > _STEP_S:
        stepped_from = state.stepped_from or now - timedelta(seconds=step_s)
        stepped = replace(state, step_s=step_s, stepped_from=stepped_from, doubted_at=now)
        return replace(stepped, generation=state.generation + 1), "step"
    if not agrees:
        return replace(state, doubted_at=now), None
    return (accepted(state, now), "accept") if _is_plausible(state, now) else (state, None)


def accepted(state: ClockState, now: datetime) -> ClockState:
    """Return the state in which the stepped time is the right one."""
    state = _with_gap(state, now - timedelta(seconds=state.step_s or 0), now)
    if state.gap_to and now < state.gap_to:
        state = replace(state, gap_from=None, gap_to=None)
    return _ended(replace(state, seen_at=now))


def describe(step_s: float) -> str:
    size_s = abs(step_s)
    unit, name = next((u, n) for u, n in ((86_400, "days"), (3600, "hours"), (1, "s")) if size_s >= 2 * u or u == 1)
    return f"the database's clock has stepped {'forward' if step_s > 0 else 'back'} by {size_s / unit:,.0f} {name}"


def alarm(step_s: float) -> str:
    return f"{describe(step_s)}, so nothing is run, changed or dropped; the operator must {REMEDY}"


def _unwitnessed_step(state: ClockState, seen_at: datetime, reading: Reading, agrees: bool) -> float:
    """Estimate the unconfirmed step after a time in which no process was watching."""
    now, by_wall_clock_s = reading.time, reading.skew_s - state.skew_s
    if state.step_s is not None and state.stepped_from:
        if not agrees:
            return by_wall_clock_s
        if now < state.stepped_from - SMALLEST_STEP:
            return min(state.step_s, (now - state.stepped_from).total_seconds())
        return 0 if state.step_s < 0 or now < seen_at else state.step_s
    moved_s = (now - seen_at).total_seconds()
    # The clock cannot have stepped further forward than it has moved. If it seems so, our own clock is wrong.
    possible = not agrees and by_wall_clock_s <= moved_s + _WALL_CLOCKS_AGREE_S
    if moved_s < 0:
        return by_wall_clock_s if possible else moved_s
    return max(0, by_wall_clock_s) if possible else 0


def _is_plausible(state: ClockState, now: datetime) -> bool:
    """Return whether a step that the wall clocks share takes back a gap, or can have been a sleep."""
    assert state.stepped_from and state.doubted_at
    if state.gap_from and state.gap_to and state.gap_from <= now < min(state.gap_to, state.stepped_from):
        return True
    return now - state.doubted_at >= PROBATION and state.stepped_from <= now <= state.stepped_from + LONGEST_SLEEP


def _with_gap(state: ClockState, start: datetime, end: datetime) -> ClockState:
    if end - start < _SHORTEST_GAP:
        return state
    return replace(state, gap_from=state.gap_from if state.follows_long_gap(start) else start, gap_to=end)


def _ended(state: ClockState) -> ClockState:
    return replace(state, generation=state.generation + 1, step_s=None, stepped_from=None, doubted_at=None)
