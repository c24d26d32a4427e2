"""The installation's shared settings and its clock, for the operator."""

from scheduler.api.call import Answer, Call
from scheduler.operations import clock
from scheduler.operations.inspection import inspect_installation


async def get_installation(call: Call) -> Answer:
    return Answer(await inspect_installation(call.resources))


async def confirm_clock(call: Call) -> Answer:
    async with call.resources.database.connection() as conn:
        return Answer({"step_s": await clock.confirm(conn, call.caller.actor)})
