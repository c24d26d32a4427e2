"""A list of dates as a spreadsheet saves it: finding the separator, the header, and the columns of dates and names."""

import csv
import io
import re
from collections import Counter
from datetime import date
from typing import NamedTuple

from scheduler.calendar_sources.found_dates import SAVE_AS_UTF_8, UNREADABLE, FoundDates, bad_file
from scheduler.calendar_sources.written_dates import WEEKDAY, TwoReadings, WrittenDate, written_date
from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.wording import listed, quoted
from schemas.api.calendars import DateOrder
from schemas.errors import InvalidInput

MAX_LINES, MAX_LINE_LENGTH, MAX_COLUMNS = 20_000, 20_000, 100
MAX_CELLS = 60_000  # that are not empty

_SEPARATORS = "\t;,|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_NAME_TITLE = re.compile(r"name|holiday|summary|subject|title|event|occasion|description|reason", re.IGNORECASE)
_START_TITLE = re.compile(r"\b(start|from|first|begin)", re.IGNORECASE)
_END_TITLE = re.compile(r"\b(end|to\b|until|through|last day|last date)", re.IGNORECASE)
# Above the first date, this is a mistyped date rather than a title: "25 Dez 2027", "Dec 25" or "2027-1O-01".
_NEARLY_A_DATE = re.compile(r"\d\d?\b.*|\d{4}[-/.]\w\w?\b.*|\d{5,8}|(?:[^\W\d]+[., ]+){1,2}\d\d?(?:[a-z]{2})?\b[\d, ]*")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    dates: dict[int, WrittenDate]  # by column

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_date_list(text: str, order: DateOrder | None, date_column: str | None) -> FoundDates:
    rows = _best_rows(text)
    found = FoundDates()
    columns = _date_columns(rows)
    if not columns:
        start = f"; it starts with {quoted(rows[0].cell(0))}" if rows else ""
        raise bad_file(f"is neither an .ics file nor a list of dates such as 2027-12-25{start}{_encoding_advice(text)}")
    if len(rows) == 1 and not date_column:
        for column in columns:
            day = _read(rows[0], column, order)
            found.add_days(day, day, rows[0].cell(_name_column(rows, None, columns)), f"line {rows[0].line}")
        return found
    top = next(index for index, row in enumerate(rows) if row.dates.keys() & columns)
    header = max(reversed(rows[:top]), key=lambda row: sum(map(bool, row.cells)), default=None)
    first, last = _chosen_columns(columns, header, date_column)
    for row in with_checkpoints(rows[:top]):
        if _NEARLY_A_DATE.fullmatch(row.cell(first)):
            _read(row, first, order)
    body = [row for row in rows[top:] if not header or row.cells != header.cells]
    name_column = _name_column(body, header, columns)
    for row in body:
        checkpoint()
        if name_column is not None and not any(map(row.cell, (*columns, name_column))):
            continue  # A column of remarks or formulas goes on below the list.
        start_day = _read(row, first, order)
        end_day = _read(row, last, order) if last != first and row.cell(last) else start_day
        if end_day < start_day:
            raise bad_file(f"line {row.line} ends before it starts")
        found.add_days(start_day, end_day, row.cell(name_column), f"line {row.line}")
    if last != first:
        found.notes.append("read each row as the days from its start through its end, both included")
    if any(row.dates[first].is_serial for row in body if first in row.dates):
        found.notes.append("read numbers as a spreadsheet's dates, in which 46388 is 2027-01-01")
    return found


def _best_rows(text: str) -> list[_Row]:
    """Return the rows under the separator that the file declares, or else the one that gives the most dates."""
    if text.count("\n") > MAX_LINES:
        raise bad_file(f"has more than {MAX_LINES:,} lines")
    lines = io.StringIO(text).readlines()
    if max(map(len, lines), default=0) > MAX_LINE_LENGTH:
        raise bad_file(f"has a line of more than {MAX_LINE_LENGTH:,} characters")
    separators = [each for each in _SEPARATORS if each in text or each == "\t"]
    if declared := _DECLARED_SEPARATOR.match(text):
        separators, lines[0] = [declared[1]], "\n"
    readings = [_rows(lines, separator) for separator in separators]
    rows, fault = max(readings, key=lambda reading: sum(bool(row.dates) for row in reading[0]))
    if fault:
        raise fault
    return rows


def _rows(lines: list[str], separator: str) -> tuple[list[_Row], InvalidInput | None]:
    """Return the rows that are neither blank nor comments, and the fault that ended them, if any."""
    rows: list[_Row] = []
    line, filled = 1, 0
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for raw in reader:
            checkpoint()
            if any(map(str.strip, raw[MAX_COLUMNS:])):
                return rows, bad_file(f"line {line} has more than {MAX_COLUMNS} columns; give each date a line")
            cells = [cell.strip() for cell in raw[:MAX_COLUMNS]]
            if (filled := filled + sum(map(bool, cells))) > MAX_CELLS:
                return rows, bad_file(f"has more than {MAX_CELLS:,} cells; keep only the dates and their names")
            dates = {column: found for column, cell in enumerate(cells) if cell and (found := written_date(cell))}
            if any(cells) and (dates.keys() - {0} or not re.match(r"#(?!#{3}|[A-Z/0]+[!?]|N/A)", cells[0])):
                rows.append(_Row(line, cells, dates))
            # A quote that is left open takes the lines after it into one cell, and their dates would be lost.
            if reader.line_num > line and "".join(lines[line - 1 : reader.line_num]).count('"') % 2:
                return rows, bad_file(f"line {line} opens a quote that is never closed")
            line = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        return rows, bad_file(f"line {line} cannot be read: {error}")
    return rows, None


def _date_columns(rows: list[_Row]) -> list[int]:
    """Return the columns that have mostly dates. Plain numbers count only if no column has other dates."""
    dated = [row for row in rows if row.dates]
    counts, filled, spelled = Counter[int](), Counter[int](), set()
    for row in dated:
        checkpoint()
        counts.update(row.dates.keys())
        filled.update(column for column, cell in enumerate(row.cells) if cell)
        spelled |= {column for column, found in row.dates.items() if not found.is_serial}
    columns = [column for column in sorted(counts) if 2 * counts[column] > filled[column]] or sorted(counts)
    return [column for column in columns if column in spelled] or columns


def _chosen_columns(columns: list[int], header: _Row | None, wanted: str | None) -> tuple[int, int]:
    """Return the columns of each row's first and last day."""
    titles = {column: (header and header.cell(column)) or str(column + 1) for column in columns}
    choices = listed(map(quoted, titles.values()))
    if wanted:
        for column, title in titles.items():
            if wanted.strip().casefold() in (title.casefold(), str(column + 1)):
                return column, column
        raise InvalidInput("date_column", f"{quoted(wanted)} is not a column of dates; the file has {choices}")
    if len(columns) == 1:
        return columns[0], columns[0]
    if header and "all day event" in map(str.casefold, header.cells):
        raise bad_file("is a calendar program's CSV, which leaves open whether an end is included; export an .ics file")
    first, last, *others = columns
    words = [re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", titles[column]) for column in (first, last)]
    if not others and _START_TITLE.search(words[0]) and _END_TITLE.search(words[1]):
        return first, last
    raise InvalidInput("date_column", f"the columns {choices} each have dates; say which one to read")


def _name_column(rows: list[_Row], header: _Row | None, date_columns: list[int]) -> int | None:
    """Return the column of words whose title suggests names, or else the one that varies most."""
    words: dict[int, set[str]] = {}
    for row in rows:
        checkpoint()
        for column, cell in enumerate(row.cells):
            if column not in date_columns and re.search(r"[^\W\d]", cell) and not WEEKDAY.fullmatch(cell):
                words.setdefault(column, set()).add(cell)

    def rank(column: int) -> tuple[bool, int, int]:
        return bool(header and _NAME_TITLE.search(header.cell(column))), len(words[column]), -column

    return max(words, key=rank, default=None)


def _encoding_advice(text: str) -> str:
    return f"; some of it is in another encoding, so {SAVE_AS_UTF_8}" if UNREADABLE in text else ""


def _read(row: _Row, column: int, order: DateOrder | None) -> date:
    place = f"line {row.line}: {quoted(row.cell(column))}"
    if not row.cell(column):
        raise bad_file(f"line {row.line}, {quoted(next(filter(None, row.cells)))}, has no date in column {column + 1}")
    if column not in row.dates:
        raise bad_file(f"{place} is not a date; write it as 2027-12-25{_encoding_advice(row.cell(column))}")
    try:
        return row.dates[column].read(order)
    except TwoReadings as error:
        raise InvalidInput("date_order", f"{place} {error}; say whether the day or the month comes first") from None
    except ValueError as error:
        raise bad_file(f"{place} {error}") from None
