"""Reading a file of dates, of either kind."""

import asyncio
import os
import re
import sys
from datetime import date
from typing import Any

import orjson

from scheduler.calendar_sources.date_lists import read_date_list
from scheduler.calendar_sources.found_dates import bad_file
from schemas.api.calendars import CalendarFileBody
from schemas.errors import Unavailable

_ICS = re.compile(r"^BEGIN:VCALENDAR", re.IGNORECASE | re.MULTILINE)


async def read_file(file: CalendarFileBody, today: date, processes: asyncio.Semaphore) -> dict[str, Any]:
    """Return the `dates`, `ranges` and `names` that a file gives, and `notes` on how it was read."""
    text = re.sub(r"\r\r?\n|\r", "\n", file.text.lstrip("\ufeff"))
    if _ICS.search(text.lstrip()):
        async with processes:
            return await _read_ics_apart(text.strip(), today)
    return read_date_list(text, file.date_order, file.date_column).to_json()


async def _read_ics_apart(text: str, today: date) -> dict[str, Any]:
    # The process gets no settings. Without a search path, `zoneinfo` takes its rules from the `tzdata` package.
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONTZPATH": ""}
    env |= {name: os.environ[name] for name in ("PYTHONHOME", "LD_LIBRARY_PATH") if name in os.environ}
    pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-P", "-m", "scheduler.calendar_sources.ics")
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env)
    try:
        output, _ = await process.communicate(orjson.dumps({"text": text, "today": today}))
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode and process.returncode < 0:  # killed at its limit of processor time
        raise bad_file("takes too long to read; export fewer events")
    if process.returncode:
        raise Unavailable(f"the reader of .ics files ended with status {process.returncode}", cause="overloaded")
    answer: dict[str, Any] = orjson.loads(output)
    if "fault" in answer:
        raise bad_file(answer["fault"])
    return answer
