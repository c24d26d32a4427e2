"""Starting, reporting on and cancelling runs."""

from scheduler.api.call import Answer, Call, time_or_null
from scheduler.api.idempotency import change_once
from scheduler.api.run_views import run_view
from scheduler.api.schedule_lookup import matching_schedule
from scheduler.ids import RunKey, parse_run_id
from scheduler.operations import reports, runs
from scheduler.operations.context import Change, existing_tenant
from schemas.api.runs import OutcomeBody, RunNowBody


async def run_schedule(call: Call, body: RunNowBody) -> Answer:
    async def start(change: Change) -> Answer:
        await matching_schedule(change.conn, call)
        key = await runs.run_now(change, call.name, body.scheduled_at)
        return Answer(await run_view(change.conn, key), 201)

    return await change_once(call, body, start)


async def cancel_run(call: Call) -> Answer:
    key = parse_run_id(call.tenant_id, call.id)
    async with call.changing() as change:
        await runs.cancel(change, key)
        return Answer(await run_view(change.conn, key))


async def report_outcome(call: Call, body: OutcomeBody) -> Answer:
    async with call.shared.reports.take(call.tenant_id), call.place():
        key = await _reported_run(call)
        await reports.report_outcome(call.resources, key, body.state, body.cause, call.caller.actor)
        async with call.resources.database.connection() as conn:
            return Answer(await run_view(conn, key))


async def send_heartbeat(call: Call) -> Answer:
    async with call.shared.reports.take(call.tenant_id), call.place():
        pulse = await reports.heartbeat(call.resources, await _reported_run(call))
    return Answer({**pulse._asdict(), "deadline": time_or_null(pulse.deadline)})


async def _reported_run(call: Call) -> RunKey:
    if call.caller.is_operator:
        async with call.resources.database.connection() as conn:
            await existing_tenant(conn, call.tenant_id)
    return parse_run_id(call.tenant_id, call.id)
