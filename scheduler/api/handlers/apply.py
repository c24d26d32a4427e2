"""Saves many targets, calendars and schedules in one request."""

from collections.abc import Collection

from scheduler.api.calendar_edit_views import edit_view
from scheduler.api.context import RequestContext, Response
from scheduler.operations.apply import apply
from scheduler.operations.apply_items import AppliedItem
from schemas.api.apply import AppliedCalendarView, AppliedTargetView, AppliedView, ApplyBody
from schemas.api.queries import DryRunQuery


async def apply_schedules(context: RequestContext, body: ApplyBody, query: DryRunQuery) -> Response:
    dry_run, topics = body.dry_run or query.dry_run, context.api.settings.topics()
    async with context.tenant_transaction() as tx:
        applied = await apply(tx, body, topics, by_operator=context.caller.is_operator, dry_run=dry_run)
    shown = {name: value for name, value in vars(applied.schedules).items() if name in AppliedView.model_fields}
    view = AppliedView.model_construct(dry_run=dry_run, **shown)
    if "targets" in body.model_fields_set:
        view.targets = [_target_view(each) for each in applied.targets]
    if "calendars" in body.model_fields_set:
        deleted = set(applied.schedules.deleted)
        view.calendars = [_calendar_view(each, deleted) for each in applied.calendars]
    if dry_run:
        view.plan = applied.plan
    return Response(view)


def _target_view(item: AppliedItem) -> AppliedTargetView:
    view = AppliedTargetView(name=item.name, outcome=item.outcome, changed=item.changed, warnings=item.warnings)
    if item.secret:
        view.secret = item.secret
    return view


def _calendar_view(item: AppliedItem, deleted_schedules: Collection[str]) -> AppliedCalendarView:
    return AppliedCalendarView(
        name=item.name,
        outcome=item.outcome,
        changed=item.changed,
        warnings=item.warnings,
        moves=[
            each for each in edit_view(item.changes, exists=True).moves if each.schedule_name not in deleted_schedules
        ],
        truncated=item.changes.truncated,
    )
