"""Small iCalendar files."""

import re


def ics(*events, head="VERSION:2.0"):
    """Each event is a text of its properties, with a space between them."""
    lines = ["BEGIN:VCALENDAR", head]
    for event in events:
        lines += ["BEGIN:VEVENT", *re.split(r" (?=[A-Z-]{3,}[:;])", event), "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""])
