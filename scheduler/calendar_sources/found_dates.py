"""What a file of dates was found to exclude."""

from collections.abc import Iterator
from datetime import date, timedelta

from scheduler.recurrence.calendars import MAX_ITEMS, MAX_NAME_LENGTH
from scheduler.recurrence.effort import with_checkpoints
from scheduler.recurrence.wording import counted
from schemas.errors import InvalidInput

UNREADABLE = "\ufffd"  # what a decoder puts in place of bytes that are not UTF-8
SAVE_AS_UTF_8 = 'save the file as UTF-8, which Excel calls "CSV UTF-8"'


def bad_file(cause: str) -> InvalidInput:
    return InvalidInput("text", cause)


class FoundDates:
    """Collects a file's days and stretches of time, up to the limits of a calendar."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._days: dict[date, str] = {}
        self._ranges: set[tuple[str, str]] = set()
        self._range_names: dict[date, str] = {}

    def add_days(self, first: date, last: date, name: str, place: str) -> None:
        for day in with_checkpoints(_days_from(first, last)):
            known = self._days.get(day, "")
            self._days[day] = known if name in known else _tidy(f"{known}; {name}" if known else name)
            _check_count(len(self._days), "dates", place)

    def add_range(self, start: str, end: str, name: str, place: str) -> None:
        """Add a stretch between two ISO times. Its days take its name, unless they are excluded whole."""
        self._ranges.add((start, end))
        _check_count(len(self._ranges), "ranges", place)
        last = date.fromisoformat(end[:10]) - timedelta(days=end[11:19] == "00:00:00")
        for day in _days_from(date.fromisoformat(start[:10]), last):
            self._range_names.setdefault(day, _tidy(name))

    def to_json(self) -> dict[str, object]:
        if not self._days and not self._ranges:
            raise bad_file("; ".join(["has no dates", *self.notes]))
        given = [pair for pair in (*self._days.items(), *self._range_names.items()) if pair[1]][: MAX_ITEMS["dates"]]
        named, notes = [(day, name) for day, name in given if UNREADABLE not in name], self.notes
        if lost := len(given) - len(named):
            notes = [*notes, f"read the dates, but not {counted(lost, 'name')} in another encoding; {SAVE_AS_UTF_8}"]
        return {
            "dates": [day.isoformat() for day in sorted(self._days)],
            "ranges": [{"from": start, "to": end} for start, end in sorted(self._ranges)],
            "names": {day.isoformat(): name for day, name in sorted(dict(reversed(named)).items())},
            "notes": notes,
        }


def _days_from(first: date, last: date) -> Iterator[date]:
    """Return the days from `first` through `last`, but at most one more than a calendar takes."""
    return map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1)[: MAX_ITEMS["dates"] + 1])


def _tidy(name: str) -> str:
    printable = (letter if letter.isprintable() else " " for letter in name[: 4 * MAX_NAME_LENGTH])
    return " ".join("".join(printable).split())[:MAX_NAME_LENGTH]


def _check_count(count: int, field: str, place: str) -> None:
    if count > MAX_ITEMS[field]:
        advice = "remove past entries, and give what repeats every week as `weekly`"
        raise bad_file(f"{place} brings the {field} over a calendar's limit of {MAX_ITEMS[field]:,}; {advice}")
