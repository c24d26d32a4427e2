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
    """`fixed` is half past the given hours, `wild` is each half hour of them, and `every` is so many half hours."""
    if kind == "every":
        return frozenset(GRID[:: numbers[0]])
    if kind == "wild":
        return frozenset(instant for instant in GRID if wall(instant, zone).hour in numbers)
    found, highest = set(), wall(GRID[0], zone) - STEP
    for instant in GRID:
        while highest < wall(instant, zone):
            highest += STEP
            if highest.minute == 30 and highest.hour in numbers:
                found.add(instant)
    return frozenset(found)


@dataclass(frozen=True)
class Terms:
    kind: str
    numbers: tuple
    zone: str
    missed_policy: str
    late_after_s: int
    catchup_horizon_s: int
    max_runs: int | None
    no_weekends: bool

    def names(self, instant):
        return instant in instants_of(self.kind, self.numbers, self.zone)

    def excludes(self, instant):
        return self.no_weekends and wall(instant, self.zone).weekday() >= 5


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

    def version_at(self, instant):
        number = max(1, sum(since < instant for since, _ in self.versions))
        return number, self.versions[number - 1][1]

    def exists_at(self, instant):
        return self.versions[0][0] < instant <= self.deleted_at and self.version_at(instant)[1].names(instant)

    def paused_at(self, instant):
        return any(start < instant <= end for start, end in self.pauses)

    def has_runs_left(self, instant):
        return self.counted < (self.version_at(instant)[1].max_runs or 10**9)

    def edit(self, terms, now):
        if terms != self.versions[-1][1]:
            self.versions.append((now, terms))

    def pause(self, actor, now):
        if self.paused_by is None:
            self.pauses.append([now, FOREVER])
        if self.paused_by is None or actor == "user":
            self.paused_by = actor

    def resume(self, now):
        if self.paused_by:
            self.pauses[-1][1], self.paused_by = now, None

    def work(self, now, suspended):
        if self.deleted_at == FOREVER:
            if suspended:
                self.pause("system", now)
            elif self.paused_by == "system":
                self.resume(now)
        due = [i for i in GRID if self.decided_through < i <= now and self.exists_at(i) and not self.paused_at(i)]
        for index, instant in enumerate(due):
            if not self.has_runs_left(instant):
                continue
            followed = any(map(self.has_runs_left, due[index + 1 :]))
            state, cause = self._fate(instant, now, suspended, followed)
            self.decided[instant] = (state, cause, self.version_at(instant)[0])
            self.counted += state != "skipped"
        self.over_limit.update(i for i in GRID if self.decided_through < i <= now and self._limit_reached_before(i))
        self.decided_through = max(self.decided_through, now)

    def _limit_reached_before(self, instant):
        limit = self.version_at(instant)[1].max_runs
        return limit and sum(i < instant and fate[0] != "skipped" for i, fate in self.decided.items()) >= limit

    def _fate(self, instant, now, suspended, followed):
        terms, age_s = self.version_at(instant)[1], (now - instant).total_seconds()
        superseded = terms.missed_policy == "skip" or (terms.missed_policy == "latest" and followed)
        if age_s > terms.late_after_s and (superseded or age_s > terms.catchup_horizon_s):
            return "skipped", "missed"
        if terms.excludes(instant):
            return "skipped", "calendar"
        if suspended:
            return "skipped", "tenant_suspended"
        if self.deleted_at != FOREVER:
            return "cancelled", "deleted"
        return ("cancelled", "paused") if self.paused_by else ("succeeded", None)

    def backfill(self, first, last):
        for instant in GRID:
            number, terms = self.version_at(instant)
            ran = self.decided.get(instant, [None])[0] == "succeeded"
            if first <= instant <= last and terms.names(instant) and not terms.excludes(instant) and not ran:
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
