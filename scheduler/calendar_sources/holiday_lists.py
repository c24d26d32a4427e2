"""The holidays of a country or market, from the `holidays` package. No other module imports that package."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from difflib import get_close_matches
from functools import cache
from importlib.metadata import version
from typing import Any

import holidays
from holidays import HolidayBase
from holidays.registry import COUNTRIES, FINANCIAL

from scheduler.recurrence.effort import checkpoint, with_checkpoints
from scheduler.recurrence.wording import listed, quoted
from schemas.api.calendars import HolidaySource
from schemas.errors import InvalidInput

VERSION = version("holidays")
FIRST_YEAR, LAST_YEAR = 2000, 2100

_YEARS_IN_A_ROW = 5  # A holiday that came so many years in a row is expected in the next.
_MAX_CHOICES_SHOWN = 30
_QUALIFIER = re.compile(r" \(.*\)")  # such as "(observed)" and "(estimated)"


def expand(source: HolidaySource, prefix: str, this_year: int) -> dict[str, Any]:
    """Return the source's entry in a calendar's `holiday_data`, with its dates listed under their names.

    A refusal names a field with `prefix` in front.
    """
    days = _open(source, prefix)
    last_year = min(LAST_YEAR, days.end_year)
    for year in range(FIRST_YEAR, last_year + 1):
        checkpoint()
        with warnings.catch_warnings(action="ignore"):  # about years with partial data, which `_first_to_end` finds
            days.get(date(year, 1, 1))
    dates = defaultdict(list)
    for day, name in with_checkpoints(sorted(days.items())):
        dates[name].append(day.isoformat())
    complete_year, missing = _first_to_end(days, this_year, last_year) or (last_year, None)
    return {"version": VERSION, "complete_until": f"{complete_year}-12-31", "then_missing": missing, "dates": {**dates}}


def _first_to_end(days: HolidayBase, this_year: int, last_year: int) -> tuple[int, str] | None:
    """Return the last year and the name of the yearly holiday that is the first to stop, from this year on.

    The package has tables for holidays that follow the moon or a yearly decree, and does not say where they end.
    """
    years = defaultdict(set)
    for day in with_checkpoints(list(days)):
        for name in days.get_list(day):
            years[_QUALIFIER.sub("", name)].add(day.year)
    ends = ((max(seen), name, seen) for name, seen in years.items())
    return min(
        (
            (end, name)
            for end, name, seen in ends
            if this_year <= end < last_year - _YEARS_IN_A_ROW and all(end - n in seen for n in range(_YEARS_IN_A_ROW))
        ),
        default=None,
    )


def _open(source: HolidaySource, prefix: str) -> HolidayBase:
    kind = "country" if source.country else "market"
    code = _code(kind, source.country or source.market or "", f"{prefix}{kind}")
    load = holidays.country_holidays if source.country else holidays.financial_holidays
    entity = load(code)
    subdivision = None
    if source.subdivision:
        spellings = {f"{code}-{each}": each for each in entity.subdivisions} | entity.subdivisions_aliases
        choices = {each: each for each in entity.subdivisions} | spellings
        subdivision = _choose(source.subdivision, choices, f"{prefix}subdivision", f"subdivision of {code}")
    # Alone, a category such as `bank` has only the days that the usual holidays lack.
    categories = {entity.default_category}
    for index, text in enumerate(source.categories or ()):
        choices = {each: each for each in entity.supported_categories}
        categories.add(_choose(text, choices, f"{prefix}categories[{index}]", f"category of {code}"))
    return load(code, subdiv=subdivision, categories=tuple(categories), language=_language(entity, source, prefix))


def _language(entity: HolidayBase, source: HolidaySource, prefix: str) -> str | None:
    """Return the language of the names, by default English. Given none, the package would follow the locale."""
    own, supported = entity.default_language, entity.supported_languages
    english = "en_US" if "en_US" in supported and not (own or "").startswith("en") else own
    if source.language in (None, "en"):
        return english
    what = f"language of the names for {source.country or source.market}"
    return _choose(source.language or "", {each: each for each in supported}, f"{prefix}language", what)


def _code(kind: str, text: str, field: str) -> str:
    """Return the main code of a country or market, given any of its codes or its English name."""
    other = "market" if kind == "country" else "country"
    if _plain(text) not in map(_plain, _spellings(kind)) and _plain(text) in map(_plain, _spellings(other)):
        raise InvalidInput(field, f"{quoted(text)} is not a {kind}, but a {other}: give it as `{other}`")
    example = "a code such as " + ("US, or GB for England" if kind == "country" else "XNYS, XLON or XECB")
    return _choose(text, _spellings(kind), field, f"{kind} with known holidays", example)


@cache
def _spellings(kind: str) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for name, code, *others in (COUNTRIES if kind == "country" else FINANCIAL).values():
        # A market's other codes may have holidays of their own, as those of Euronext do.
        spellings |= {re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name): code, code: code}
        spellings |= {other: code if kind == "country" else other for other in others}
    return spellings


def _choose(text: str, choices: Mapping[str, str], field: str, what: str, example: str | None = None) -> str:
    """Return the value of the choice that the text spells, or refuse the text and suggest the nearest ones."""
    spellings = {_plain(spelling): spelling for spelling in choices}
    if spelling := spellings.get(_plain(text)):
        return choices[spelling]
    near: dict[str, str] = {}
    for match in get_close_matches(_plain(text), spellings, cutoff=0.65):
        spelling, value = spellings[match], choices[spellings[match]]
        near.setdefault(value, value if len(spelling) <= 3 or value in spelling else f"{value} ({spelling})")
    values = sorted(set(choices.values()))
    if not values:
        raise InvalidInput(field, f"{quoted(text)} is not a {what}, which has none")
    if len(values) <= _MAX_CHOICES_SHOWN:
        example = listed(values, "or")
    guess = f"did you mean {listed(near.values(), 'or')}? Give" if near else "give"
    raise InvalidInput(field, f"{quoted(text)} is not a {what}; {guess} {example or f'a code such as {values[0]}'}")


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()
