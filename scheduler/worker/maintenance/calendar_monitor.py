"""Telling on-call about calendars that are in use and about to run out of dates."""

import logging
from datetime import date, timedelta

from scheduler.metrics import CALENDARS_RUNNING_OUT
from scheduler.storage import calendar_ends
from scheduler.storage.calendar_ends import EndingCalendar
from scheduler.worker.context import WorkerContext
from schemas.loop import Loop

log = logging.getLogger(__name__)

ALERT_DAYS = 30
_MAX_LOGGED_AT_ONCE = 20


class CalendarMonitor(Loop):
    """Counts those calendars among this worker's tenants, and logs each once a day."""

    name = "calendar_ends"
    idle_ratio = 30

    def __init__(self, context: WorkerContext) -> None:
        super().__init__()
        self._context = context
        self._logged: set[EndingCalendar] = set()
        self._logged_on: date | None = None

    async def run_once(self) -> float:
        resources = self._context.resources
        async with resources.database.connection() as conn:
            today = (await resources.clock.now(conn)).date()
            ending = await calendar_ends.in_use(conn, self._context.partitions, today + timedelta(days=ALERT_DAYS))
        CALENDARS_RUNNING_OUT.set(len(ending))
        if today != self._logged_on:
            self._logged, self._logged_on = set(), today
        for each in [each for each in ending if each not in self._logged][:_MAX_LOGGED_AT_ONCE]:
            self._logged.add(each)
            facts = {"tenant_id": each.tenant_id, "calendar": each.name, "last_date": each.last_date.isoformat()}
            log.warning("a calendar that is in use is running out of dates", extra=facts)
        return 30
