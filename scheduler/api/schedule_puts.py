"""Saves the schedules of a tenant's waiting `PUT`s together. See `scheduler.api.write_groups`."""

from collections.abc import Mapping
from dataclasses import replace

from scheduler.api.context import RequestContext, Response
from scheduler.api.metering import FREE_S
from scheduler.api.preconditions import check_preconditions, is_conditional
from scheduler.api.schedule_lookup import schedule_etag
from scheduler.api.schedule_views import schedule_views
from scheduler.operations import schedules
from scheduler.operations.schedules import Saved
from scheduler.operations.transactions import TenantTransaction
from scheduler.storage.listings import schedules as listing
from schemas.api.definition import Definition
from schemas.api.schedules import ScheduleView
from schemas.errors import DuecourseError, PreconditionFailed

_MAX_BODY_BYTES = 2**14
_FREE_PER_FURTHER_PUT_S = 0.004  # so that a group of cheap requests does not count as a costly one

_Puts = Mapping[str, tuple[RequestContext, Definition]]  # by name


async def put_in_group(context: RequestContext, body: Definition) -> Response | None:
    """Save the schedule together with others. Return None if it must be saved alone."""
    if context.meter.body_bytes > _MAX_BODY_BYTES:
        return None

    async def save_all(tx: TenantTransaction, puts: _Puts) -> Mapping[str, Response | DuecourseError]:
        context.meter.free_s = FREE_S + (len(puts) - 1) * _FREE_PER_FURTHER_PUT_S
        return await _save_all(tx, puts)

    groups, put = context.api.schedule_puts, (context, body)
    result = await groups.write(context.tenant_id, context.name, put, context.tenant_transaction, save_all)
    if isinstance(result, DuecourseError):
        raise result
    return result


async def _save_all(tx: TenantTransaction, puts: _Puts) -> Mapping[str, Response | DuecourseError]:
    results: dict[str, Response | DuecourseError] = {**await _failed_preconditions(tx, puts)}
    definitions = {name: body for name, (_, body) in puts.items() if name not in results}
    actors = {name: context.caller.actor for name, (context, _) in puts.items()}
    saved = {}
    for name, outcome in (await schedules.save_each(tx, definitions, actors) if definitions else {}).items():
        if isinstance(outcome, Saved):
            saved[name] = outcome
        else:
            results[name] = outcome
    if rows := await listing.find_all(tx.conn, tx.tenant_id, saved):
        for row, view in zip(rows, await schedule_views(tx.conn, tx.resources, tx.tenant_id, rows), strict=True):
            results[row.name] = saved_response(Response(view, etag=schedule_etag(row)), saved[row.name])
    return results


async def _failed_preconditions(tx: TenantTransaction, puts: _Puts) -> dict[str, PreconditionFailed]:
    requests = {name: context.request for name, (context, _) in puts.items() if is_conditional(context.request)}
    etags = {row.name: schedule_etag(row) for row in await listing.find_all(tx.conn, tx.tenant_id, requests)}
    failed = {}
    for name, request in requests.items():
        try:
            check_preconditions(request, etags.get(name))
        except PreconditionFailed as error:
            failed[name] = error
    return failed


def saved_response(shown: Response, saved: Saved) -> Response:
    """Return the response that shows a schedule, with the status and the warnings of saving it."""
    assert isinstance(shown.body, ScheduleView)
    shown.body.warnings = list(dict.fromkeys([*saved.warnings, *shown.body.warnings]))
    return replace(shown, status=201) if saved.outcome == "created" else shown
