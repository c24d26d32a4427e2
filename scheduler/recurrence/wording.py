"""The English that descriptions and error messages are made of."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

_LONGEST_QUOTE = 60
_MAX_CLOCK_TIMES = 8


def quoted(value: object) -> str:
    """Return a user's value, short and printable: no NUL, newline or lone surrogate gets into a message."""
    if not isinstance(value, str):
        return "null" if value is None else f"a value of type {type(value).__name__}"
    return repr(value[:_LONGEST_QUOTE]) + ("..." if len(value) > _LONGEST_QUOTE else "")


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def every(number: int, noun: str) -> str:
    return f"every {noun}" if number == 1 else f"every {counted(number, noun)}"


def ordinal(position: int) -> str:
    """Return "1st" for 1, "last" for -1 and "2nd-to-last" for -2."""
    if position < 0:
        return "last" if position == -1 else f"{ordinal(-position)}-to-last"
    suffix = "th" if position % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(position % 10, "th")
    return f"{position}{suffix}"


def ordinals(positions: Iterable[int]) -> str:
    given = sorted(positions)
    from_start = spans((position for position in given if position > 0), ordinal)
    return listed([*from_start, *(ordinal(position) for position in given if position < 0)])


def spans(values: Iterable[int], name: Callable[[int], str] = str) -> list[str]:
    """List the values in order, with three or more in a row as "a through b"."""
    runs: list[list[str]] = []
    previous = None
    for value in sorted(values):
        if value - 1 != previous:
            runs.append([])
        runs[-1].append(name(value))
        previous = value
    return [part for run in runs for part in (run if len(run) < 3 else [f"{run[0]} through {run[-1]}"])]


def month_names(months: Iterable[int]) -> str:
    return listed(spans(months, lambda month: MONTHS[month - 1]))


def numbered(noun: str, values: Sequence[int]) -> str:
    return f"{noun}{'' if len(values) == 1 else 's'} {listed(spans(values))}"


def clock_time(hour: int, minute: int, second: int) -> str:
    return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "")


def time_of(moment: datetime) -> str:
    return clock_time(moment.hour, moment.minute, moment.second)


def long_date(when: date) -> str:
    return f"{when.day} {MONTHS[when.month - 1]} {when.year}"


def long_moment(moment: datetime) -> str:
    return f"{long_date(moment)} at {time_of(moment)}"


def times_of_day(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int]) -> str:
    """Describe every combination of the sorted values, as "at 09:00 and 17:00" or "every 5 minutes during hour 9"."""
    if len(hours) * len(minutes) * len(seconds) <= _MAX_CLOCK_TIMES:
        return "at " + listed(clock_time(h, m, s) for h in hours for m in minutes for s in seconds)
    fields = [("second", seconds, 60), ("minute", minutes, 60), ("hour", hours, 24)]
    while list(fields[0][1]) == [0]:
        del fields[0]
    (unit, values, size), *larger = fields
    step = _even_step(values, size)
    text = every(step, unit) if step else f"at {numbered(unit, values)}"
    if unit == "hour":
        return f"{text}, on the hour" + (", from midnight" if step and step > 1 else "")
    needs_frame = not step
    for unit, values, size in larger:
        if len(values) < size:
            text += f" {'of' if needs_frame else 'during'} {numbered(unit, values)}"
        elif needs_frame:
            text += f" of every {unit}"
        needs_frame = len(values) < size
    return text


def _even_step(values: Sequence[int], size: int) -> int | None:
    """Return the step, if the values start at 0 and stay evenly spaced when the field starts again."""
    step = size // len(values)
    return step if len(values) > 1 and size % step == 0 and list(values) == list(range(0, size, step)) else None


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
