"""The installation's shared settings and its clock, for the operator."""

from scheduler.api.context import RequestContext, Response
from scheduler.operations import clock
from scheduler.operations.inspection import inspect_installation
from schemas.api.installation import ClockConfirmedView


async def get_installation(context: RequestContext) -> Response:
    return Response(await inspect_installation(context.resources))


async def confirm_clock(context: RequestContext) -> Response:
    async with context.resources.database.connection() as conn:
        return Response(ClockConfirmedView(step_s=await clock.confirm(conn, context.caller.actor)))
