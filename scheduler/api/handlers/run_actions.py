"""Starting, reporting on and cancelling runs."""

from scheduler.api.context import RequestContext, Response, time_or_null
from scheduler.api.idempotency import change_once
from scheduler.api.run_views import run_view
from scheduler.api.schedule_lookup import matching_schedule
from scheduler.ids import RunKey, parse_run_id
from scheduler.operations import job_reports, runs
from scheduler.operations.transactions import TenantTransaction, existing_tenant
from schemas.api.runs import HeartbeatView, OutcomeBody, RunNowBody


async def run_schedule(context: RequestContext, body: RunNowBody) -> Response:
    async def start(tx: TenantTransaction) -> Response:
        await matching_schedule(tx.conn, context)
        key = await runs.run_now(tx, context.name, body.scheduled_at)
        return Response(await run_view(tx.conn, key), 201)

    return await change_once(context, body, start)


async def cancel_run(context: RequestContext) -> Response:
    key = parse_run_id(context.tenant_id, context.id)
    async with context.tenant_transaction() as tx:
        await runs.cancel(tx, key)
        return Response(await run_view(tx.conn, key))


async def report_outcome(context: RequestContext, body: OutcomeBody) -> Response:
    async with context.api.reports.take(context.tenant_id), context.slot():
        key = await _reported_run(context)
        await job_reports.report_outcome(context.resources, key, body.state, body.cause, context.caller.actor)
        async with context.resources.database.connection() as conn:
            return Response(await run_view(conn, key))


async def send_heartbeat(context: RequestContext) -> Response:
    async with context.api.reports.take(context.tenant_id), context.slot():
        reply = await job_reports.heartbeat(context.resources, await _reported_run(context))
    return Response(
        HeartbeatView(
            state=reply.state, cause=reply.cause, cancelled=reply.cancelled, deadline=time_or_null(reply.deadline)
        )
    )


async def _reported_run(context: RequestContext) -> RunKey:
    if context.caller.is_operator:
        async with context.resources.database.connection() as conn:
            await existing_tenant(conn, context.tenant_id)
    return parse_run_id(context.tenant_id, context.id)
