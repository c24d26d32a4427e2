"""What should become of every instant, worked out by brute force. It shares no code with the product."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

FIRST_DAY = datetime(2027, 3, 1, tzinfo=UTC)
STEP = timedelta(minutes=30)
GRID = [FIRST_DAY + n * STEP for n in range(70 * 48)]
FOREVER = datetime.max.replace(tzinfo=UTC)


@cache
def zone_named(name):
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file)


def wall(instant, zone):
    return instant.astimezone(zone_named(zone)).replace(tzinfo=None, fold=0)


@cache
def instants_of(kind, numbers, zone):
    """Each instant with the wall time that it stands for.

    `fixed` is half past the given hours, `wild` is each half hour of them, and `every` is so many half hours.
    """
    if kind == "every":
        return {instant: wall(instant, zone) for instant in GRID[:: numbers[0]]}
    if kind == "wild":
        return {instant: wall(instant, zone) for instant in GRID if wall(instant, zone).hour in numbers}
    found, highest = {}, wall(GRID[0], zone) - STEP
    for instant in GRID:
        while highest < wall(instant, zone):
            highest += STEP
            if highest.minute == 30 and highest.hour in numbers:
                found.setdefault(instant, highest)
    return found


@dataclass(frozen=True)
class Closed:
    """A calendar: weekends, some dates, and perhaps the small hours of Wednesdays."""

    dates: frozenset = frozenset()
    wednesday_nights: bool = False

    def allows(self, when):
        at_night = self.wednesday_nights and when.weekday() == 2 and when.hour < 2
        return when.weekday() < 5 and when.date() not in self.dates and not at_night


@dataclass(frozen=True)
class Terms:
    kind: str
    numbers: tuple
    zone: str
    missed_policy: str
    late_after_s: int
    catchup_horizon_s: int
    max_runs: int | None
    uses_calendar: bool
    on_excluded: str
    offset_days: int

    def runs(self, closed):
        """When each of the recurrence's instants has its turn, and whether it runs then."""
        allows = closed.allows if self.uses_calendar else lambda _: True
        return {
            instant: self._run(instant, when, allows)
            for instant, when in instants_of(self.kind, self.numbers, self.zone).items()
        }

    def _run(self, instant, original, allows):
        def nearest(when, days):
            while not allows(when := when + timedelta(days=days)):
                pass
            return when

        when = original
        if not allows(when):
            if self.on_excluded == "skip":
                return instant, False
            days = 1 if self.on_excluded.endswith("next") else -1
            turns = self.on_excluded.startswith("modified") and nearest(when, days).month != when.month
            when = nearest(when, -days if turns else days)
        for _ in range(abs(self.offset_days)):
            when = nearest(when, 1 if self.offset_days > 0 else -1)
        if when == original:
            return instant, True
        moved = when.replace(tzinfo=zone_named(self.zone)).astimezone(UTC)
        while self.kind != "every" and when < wall(moved - STEP, self.zone) < wall(moved, self.zone):
            moved -= STEP  # in a gap, cron runs at its end
        return moved, True


@dataclass
class Schedule:
    versions: list  # (since, terms)
    decided_through: datetime
    pauses: list = field(default_factory=list)  # [from, until]
    paused_by: str | None = None
    deleted_at: datetime = FOREVER
    counted: int = 0
    decided: dict = field(default_factory=dict)  # instant: (state, cause, version number)
    backfilled: dict = field(default_factory=dict)  # instant: version number
    over_limit: set = field(default_factory=set)
    landings: dict = field(default_factory=dict)  # instant: {original: whether it runs}
    named: set = field(default_factory=set)  # the originals of the present version

    def plan(self, closed, now):
        """Place the coming runs after an edit, or all of them at the start."""
        runs, past = self.versions[-1][1].runs(closed), {}
        if self.named:
            awaited = {o: instant for instant, each in self.landings.items() if instant > now for o in each}
            past = {instant: each for instant, each in self.landings.items() if instant <= now}
            had_turn = [instant for instant in past if instant > self.versions[0][0] or instant in self.backfilled]
            ran = {o for instant in had_turn for o in past[instant] if o > now}
            over = ran | {o for o in self.named if o <= now and o not in awaited}
            coming = {o: run for o, run in runs.items() if run[0] > now and o not in over}
            kept = {o: (awaited[o], True) for o, run in runs.items() if run[0] <= now and o in awaited}
            self.named, runs = set(runs), coming | kept
        else:
            self.named = set(runs)
        self.landings = past
        for original, (instant, does_run) in runs.items():
            self.landings.setdefault(instant, {})[original] = does_run

    def excludes(self, instant):
        return not any(self.landings[instant].values())

    def moved_from(self, instant):
        originals = [original for original, runs in self.landings[instant].items() if runs]
        return None if instant in originals else min(originals, default=None)

    def turn_of(self, instant):
        """The instant itself or, if only its own run has moved away from it, where that is."""
        if self.verdict(instant) != "not_due":
            return instant
        turns = [i for i, each in self.landings.items() if instant in each and i <= self.deleted_at]
        return max(turns, default=instant)

    def version_at(self, instant):
        number = max(1, sum(since < instant for since, _ in self.versions))
        return number, self.versions[number - 1][1]

    def exists_at(self, instant):
        return self.versions[0][0] < instant <= self.deleted_at and instant in self.landings

    def paused_at(self, instant):
        return any(start < instant <= end for start, end in self.pauses)

    def has_runs_left(self, instant):
        return self.counted < (self.version_at(instant)[1].max_runs or 10**9)

    def edit(self, terms, closed, now):
        if terms != self.versions[-1][1]:
            self.versions.append((now, terms))
            self.plan(closed, now)

    def pause(self, now):
        if self.paused_by is None:
            self.pauses.append([now, FOREVER])
            self.paused_by = "user"

    def resume(self, now):
        if self.paused_by:
            self.pauses[-1][1], self.paused_by = now, None

    def delete(self, now):
        self.deleted_at = now

    def work(self, now, suspensions):
        """`suspensions` are the tenant's, each as [from, until]."""
        if suspensions and suspensions[-1][1] == FOREVER and self.deleted_at == FOREVER and not self.paused_by:
            return
        due = [i for i in GRID if self.decided_through < i <= now and self.exists_at(i) and not self.paused_at(i)]
        for index, instant in enumerate(due):
            if not self.has_runs_left(instant):
                continue
            followed = any(self.has_runs_left(i) and not self.excludes(i) for i in due[index + 1 :])
            state, cause = self._fate(instant, now, followed, suspensions)
            self.decided[instant] = (state, cause, self.version_at(instant)[0])
            self.counted += state != "skipped"
        self.over_limit.update(i for i in GRID if self.decided_through < i <= now and self._limit_reached_before(i))
        self.decided_through = max(self.decided_through, now)

    def _limit_reached_before(self, instant):
        limit = self.version_at(instant)[1].max_runs
        return limit and sum(i < instant and fate[0] != "skipped" for i, fate in self.decided.items()) >= limit

    def _fate(self, instant, now, followed, suspensions):
        terms, age_s = self.version_at(instant)[1], (now - instant).total_seconds()
        superseded = terms.missed_policy == "skip" or (terms.missed_policy == "latest" and followed)
        blocked = any(start < instant <= end for start, end in suspensions)
        blocked_s = sum((min(end, now) - start).total_seconds() for start, end in suspensions if start >= instant)
        late = age_s - blocked_s > terms.late_after_s or age_s > max(terms.late_after_s, terms.catchup_horizon_s)
        if self.excludes(instant):
            return "skipped", "calendar"
        if (blocked or late) and (superseded or age_s > terms.catchup_horizon_s):
            return "skipped", "tenant_suspended" if blocked else "missed"
        if self.deleted_at != FOREVER:
            return "cancelled", "deleted"
        return ("cancelled", "paused") if self.paused_by else ("succeeded", None)

    def backfill(self, first, last):
        for instant in GRID:
            number = self.version_at(instant)[0]
            ran = self.decided.get(instant, [None])[0] == "succeeded"
            if first <= instant <= last and instant in self.landings and not self.excludes(instant) and not ran:
                self.backfilled.setdefault(instant, number)

    def verdict(self, instant):
        """For the past."""
        if instant in self.backfilled:
            return "succeeded"
        if instant in self.decided:
            return self.decided[instant][0]
        if not self.exists_at(instant) or instant in self.over_limit:
            return "not_due"
        return "paused" if self.paused_at(instant) else "overdue"
