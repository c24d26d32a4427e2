"""The names that Windows and Outlook give time zones, from Unicode's CLDR table in `tzlocal`."""

import re
from datetime import datetime, timedelta
from functools import cache

from tzlocal.windows_tz import tz_win, win_tz

from scheduler.recurrence.zones import load_zone, present_name, zone_names

_LABEL = re.compile(r"\((?:UTC|GMT)(?:([+-])(\d\d)[:.](\d\d))?\) (.{1,200})", re.IGNORECASE | re.ASCII)
_NORTH_AMERICA = re.compile(r"(atlantic|eastern|central|mountain|pacific) time \((us & )?canada\)")
# Days in the past, so that no update of tzdata changes what a stored label means.
_WINTER_AND_SUMMER = (datetime(2025, 1, 15), datetime(2025, 7, 15))


def zone_of_windows_name(name: str, preferred: str) -> str | None:
    """Return the IANA zone for a name such as `Romance Standard Time`, or a label such as `(UTC+01:00) Paris`.

    Each stands for several zones. The answer is `preferred` if that is one of them, and otherwise the principal one.
    """
    windows_name = next((each for each in win_tz if each.lower() == name.lower()), None) or _name_of_label(name)
    if windows_name is None:
        return None
    return preferred if tz_win.get(preferred) == windows_name else present_name(win_tz[windows_name])


def _name_of_label(label: str) -> str | None:
    """Return the Windows name of the label's region, or of its first place that is a zone with its offset."""
    if (found := _LABEL.fullmatch(label)) is None:
        return None
    sign, hours, minutes, places = found.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
    if region := _NORTH_AMERICA.match(places.lower()):
        return f"{region[1].title()} Standard Time"
    for place in re.split(r"[,/:]", places.lower()):
        for key in _zones_by_place().get(place.strip(), ()):
            if offset in map(load_zone(key).utcoffset, _WINTER_AND_SUMMER):
                return tz_win[key]
    return None


@cache
def _zones_by_place() -> dict[str, list[str]]:
    zones: dict[str, list[str]] = {}
    for key in (each for each in zone_names() if each in tz_win):
        zones.setdefault(key.rpartition("/")[2].replace("_", " ").lower(), []).append(key)
    return zones
