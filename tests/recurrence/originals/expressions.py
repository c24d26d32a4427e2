"""Random expressions for each dialect. Most are valid there, and the rest use a neighbour's syntax or a bad value."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from scheduler.recurrence.wording import MONTHS, WEEKDAYS

MACROS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly", "@DAILY", "@reboot")
ZONES = ("UTC", "Asia/Tokyo", "Asia/Kolkata", "America/Phoenix", "Mars/Olympus")  # none changes its clocks
SHORTHANDS = ("minutely", "hourly", "Daily", "weekly", "monthly", "quarterly", "semiannually", "yearly", "nightly")


class Writer(Random):
    def chance(self, share: float = 0.03) -> bool:
        return self.random() < share

    def number(self, low: int, high: int) -> str:
        value = self.choice((max(0, low - 1), high + 1)) if self.chance(0.01) else self.randint(low, high)
        return f"{value:02}" if self.chance(0.1) else str(value)

    def name(self, names: Sequence[str]) -> str:
        name = self.choice(names)
        return self.choice((str.upper, str.lower, str))(name if self.chance(0.05) else name[:3])

    def item(self, low: int, high: int, names: Sequence[str] = (), dash: str = "-", star: bool = True) -> str:
        named = bool(names) and self.chance(0.4)
        ends = [self.name(names) if names and named != self.chance() else self.number(low, high) for _ in range(2)]
        if not self.chance(0.1):
            order = [name[:3].lower() for name in names]
            ends.sort(key=lambda end: int(end) if end.isdigit() else order.index(end[:3].lower()))
        span = self.choice((ends[0], ends[1], dash.join(ends), "*" if star or self.chance() else ends[0]))
        if self.chance(0.35):
            size = high - low + 1
            step = self.choice((0, size - 1, size, size + 1)) if self.chance(0.08) else self.randint(1, size // 3 + 1)
            return f"{'' if self.chance(0.02) else span}/{step}"
        return span

    def field(self, item: Callable[[], str], every: float = 0.3) -> str:
        if self.chance(every):
            return "*"
        return ",".join(item() for _ in range(self.choice((1, 1, 1, 1, 2, 3)))) + ("," if self.chance(0.004) else "")

    def cron_fields(self, letters: float, sunday: int = 0) -> list[str]:
        """Return six fields from the seconds on. `letters` is the share of day items that use L, W or #."""

        def month_day() -> str:
            if not self.chance(letters):
                return self.item(1, 31)
            day, before = self.choice((1, 2, 15, 28, 29, 30, 31, self.number(1, 31))), self.number(0, 30)
            return self.choice(("L", "LW", f"L-{before}", f"{day}W", f"{day}W", self.choice(("l", f"L-{before}W"))))

        def week_day() -> str:
            if not self.chance(letters):
                return self.item(sunday, 7 if letters > 0.1 else 6, WEEKDAYS)
            day = self.choice((self.name(WEEKDAYS), self.number(sunday, 7)))
            return "L" if self.chance(0.1) else self.choice((f"{day}L", f"{day}#{self.number(1, 5)}"))

        # With one time a day, the fires that are compared reach over many months.
        daily = self.chance(0.6)
        times = [self.number(0, top) if daily else self.field(partial(self.item, 0, top)) for top in (59, 59, 23)]
        month = self.field(partial(self.item, 1, 12, MONTHS), 0.6)
        days = ["?" if self.chance(0.05) else self.field(item, 0.2) for item in (month_day, week_day)]
        return [*times, days[0], month, days[1]]

    def quartz_fields(self) -> list[str]:
        fields = self.cron_fields(0.35, sunday=1)
        if not self.chance():
            fields[self.choice((3, 5))] = "?"
        return [*fields, self.field(partial(self.item, 2025, 2036), 0.6)]

    def spring(self) -> str:
        return self.choice(MACROS) if self.chance(0.01) else " ".join(self.cron_fields(0.25)[self.chance(0.01) :])

    def quartz(self) -> str:
        return " ".join(self.quartz_fields()[self.chance(0.01) : self.choice((6, 7))])

    def aws(self) -> str:
        return " ".join(self.quartz_fields()[1:])

    def robfig(self) -> str:
        prefix = f"{self.choice(('CRON_TZ', 'TZ'))}={self.choice(ZONES)} " if self.chance(0.2) else ""
        if self.chance(0.05):
            amounts, units = ("1", "90", "1.5", ".25", "0", "36"), ("h", "h", "m", "m", "s", "s", "ms", "d", "")
            parts = [self.choice(amounts) + self.choice(units) for _ in range(self.randint(1, 2))]
            return f"{prefix}@every {''.join(parts)}"
        fields = self.cron_fields(0.01)[self.randint(0, 1) :]
        return prefix + (self.choice(MACROS) if self.chance() else " ".join(fields))

    def systemd(self) -> str:
        def part(low: int, high: int, every: float) -> str:
            return self.field(partial(self.item, low, high, dash="..", star=False), every)

        def weekday() -> str:
            ends = sorted(self.sample(range(7), self.randint(1, 2)), reverse=self.chance())
            return self.choice(("..", "..", "-")).join(self.name([WEEKDAYS[end]]) for end in ends)

        year = self.choice(("", "*-", "*-", part(2025, 2036, 0) + "-", part(25, 36, 0) + "-"))
        date = year + part(1, 12, 0.6) + ("~" + part(1, 28, 0.05) if self.chance(0.3) else "-" + part(1, 31, 0.3))
        daily = self.chance(0.5)
        clock = [self.number(0, top) if daily else part(0, top, 0.3) for top in (23, 59, 59)]
        time = ":".join(clock[: self.randint(2, 3)]) + (self.choice((".0", ".5")) if self.chance(0.02) else "")
        shares = ((self.field(weekday, 0), 0.35), (date, 0.75), (time, 0.85))
        words = [word for word, share in shares if self.chance(share)]
        if not words or self.chance(0.02):
            words = [self.choice((*SHORTHANDS, f"@{self.randint(1_800_000_000, 2_000_000_000)}"))]
        return " ".join([*words, self.choice(ZONES)] if self.chance(0.1) else words)
