"""Reading a file of dates for a calendar. Nothing is stored."""

from scheduler.api.context import RequestContext, Response
from scheduler.calendar_sources.files import read_file
from schemas.api.calendars import CalendarFileBody, CalendarFileView


async def read_calendar_file(context: RequestContext, body: CalendarFileBody) -> Response:
    async with context.read_connection() as conn:
        now = await context.resources.clock.now(conn)
    async with context.api.calendar_files.take(context.tenant_id):
        found = await read_file(body, now.date(), context.api.file_readers)
    return Response(CalendarFileView.model_construct(**found))
