"""Saves many schedules in one request."""

from scheduler.api.context import RequestContext, Response
from scheduler.operations import schedules
from schemas.api.queries import DryRunQuery
from schemas.api.schedules import AppliedView, ApplyBody, PruneScope


async def apply_schedules(context: RequestContext, body: ApplyBody, query: DryRunQuery) -> Response:
    prune = body.prune.labels if isinstance(body.prune, PruneScope) else body.prune
    dry_run = body.dry_run or query.dry_run
    async with context.tenant_transaction() as tx:
        applied = await schedules.apply(tx, body.schedules, prune, dry_run=dry_run)
    return Response(AppliedView.model_construct(dry_run=dry_run, **vars(applied)))
