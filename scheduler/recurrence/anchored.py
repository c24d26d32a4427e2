"""The two kinds that count from one moment: `every` and `at`. Both drop a fraction of a second from it."""

import re
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Literal
from zoneinfo import ZoneInfo

from scheduler.recurrence.clock_changes import offset_at, rfc_instant
from scheduler.recurrence.epoch_seconds import DAY, END_INSTANT, FIRST_INSTANT, seconds_of, utc_datetime
from scheduler.recurrence.moments import parse_moment
from scheduler.recurrence.series import Series
from scheduler.recurrence.wording import capitalised, counted, every, listed, long_moment, quoted
from schemas.errors import InvalidInput

_EVERY = "recurrence.every"
_AMOUNT = r"(\d{1,15}(?:[.,]\d{1,9})?)"
_DURATION = re.compile(
    rf"P(?=.)(?:{_AMOUNT}Y)?(?:{_AMOUNT}M)?(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
    rf"(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?",
    re.ASCII | re.IGNORECASE,
)
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}


class EverySeries(Series):
    follows_wall_clock = False

    def __init__(self, interval: str, anchor: str | None, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self._interval = _duration(interval)
        if anchor is None:
            raise InvalidInput("recurrence.anchor", "every needs an anchor, the date and time of its first fire")
        self._moment = parse_moment(anchor, "recurrence.anchor")
        self._anchor = _instant(self._moment, zone)
        if self._bounded_first_from(self._anchor) is None:
            raise _out_of_range("recurrence.anchor")

    def describe(self) -> str:
        amounts = []
        remainder = self._interval
        for unit, length in _UNITS.items():
            amount, remainder = divmod(remainder, length)
            if amount:
                amounts.append((amount, unit))
        interval = every(*amounts[0]) if len(amounts) == 1 else f"every {listed(counted(*pair) for pair in amounts)}"
        if self._interval == DAY:
            interval = every(24, "hour")
        return f"{capitalised(interval)} of elapsed time, from {_moment_text(self._moment, self.zone)}"

    def _first_from(self, instant: int) -> int:
        return self._anchor if instant <= self._anchor else instant + (self._anchor - instant) % self._interval


class AtSeries(Series):
    def __init__(self, text: str, zone: ZoneInfo, field: str = "recurrence.at") -> None:
        super().__init__(zone)
        self._moment = parse_moment(text, field)
        self._fire = _instant(self._moment, zone)
        if not FIRST_INSTANT <= self._fire < END_INSTANT:
            raise _out_of_range(field)
        self.follows_wall_clock = self._moment.tzinfo is None
        self.only_instant = utc_datetime(self._fire)

    def describe(self) -> str:
        return f"Once, on {_moment_text(self._moment, self.zone)}"

    def _first_from(self, instant: int) -> int | None:
        return self._fire if instant <= self._fire else None

    def _skipped_wall(self, fire: int) -> int | None:
        wall = seconds_of(self._moment)
        return wall if fire == self._fire and fire + offset_at(fire, self.zone) != wall else None


@lru_cache(maxsize=2048)
def instant_in(duration: str, start: datetime) -> datetime:
    """Return the instant that `{"in": duration}` names. It is rounded up to a second, so a timer is never early."""
    microseconds = start.microsecond + ceil(_seconds(duration, "in") * 1_000_000)
    instant = seconds_of(start.replace(microsecond=0)) - (-microseconds // 1_000_000)
    if instant >= END_INSTANT:
        raise _out_of_range("recurrence.in")
    return utc_datetime(instant)


def _duration(text: str) -> int:
    seconds = _seconds(text, "every")
    if seconds == 0:
        raise InvalidInput(_EVERY, "every must be longer than zero")
    if seconds != int(seconds):
        raise InvalidInput(_EVERY, f"every must be whole seconds, and {quoted(text)} has a fraction of one")
    return int(seconds)


@lru_cache(maxsize=1024)
def _seconds(text: str, kind: Literal["every", "in"]) -> int | Fraction:
    field, match = f"recurrence.{kind}", _DURATION.fullmatch(text.strip())
    if not match:
        raise InvalidInput(field, f"{kind} takes an ISO 8601 duration such as PT90S, PT5M or P1D, not {quoted(text)}")
    years, months, *amounts = match.groups()
    if years or months:
        advice = f"use {'cron or rrule' if kind == 'every' else 'days or at'} for those, and PT1M for a minute"
        raise InvalidInput(field, f"{kind} cannot count months or years, which have no fixed length; {advice}")
    lengths = zip(amounts, _UNITS.values(), strict=True)
    return sum(_number(amount) * length for amount, length in lengths if amount)


def _number(text: str) -> int | Fraction:
    return int(text) if text.isdigit() else Fraction(text.replace(",", "."))


def _instant(moment: datetime, zone: ZoneInfo) -> int:
    return seconds_of(moment) if moment.tzinfo else rfc_instant(seconds_of(moment), zone)


def _moment_text(moment: datetime, zone: ZoneInfo) -> str:
    return f"{long_moment(moment)} ({'UTC' if moment.tzinfo else zone.key})"


def _out_of_range(field: str) -> InvalidInput:
    return InvalidInput(field, "never fires: the date must be from 0001-01-02 to 9998-12-31")
