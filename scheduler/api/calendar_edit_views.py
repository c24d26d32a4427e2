"""A calendar's revisions and dry runs, as the API shows them."""

from scheduler.api.calendar_views import calendar_view
from scheduler.api.context import instant_or_null, time_or_null
from scheduler.operations.calendar_previews import Changes
from scheduler.storage.calendar_revisions import Revision
from schemas.api.calendar_edits import CalendarEditView, CalendarRevisionView, RunChangeView
from schemas.times import format_instant


def revision_view(revision: Revision) -> CalendarRevisionView:
    """Return the calendar as it was shown when the revision was saved."""
    shown = vars(calendar_view(revision.calendar, revision.calendar.updated_at))
    return CalendarRevisionView.model_construct(**shown, superseded_at=time_or_null(revision.superseded_at))


def edit_view(changes: Changes | None, *, exists: bool) -> CalendarEditView:
    outcome = "unchanged" if changes is None else "updated" if exists else "created"
    changes = changes or Changes()
    moves = [
        RunChangeView(
            schedule_name=name,
            original=format_instant(change.original),
            through=format_instant(change.through),
            before=instant_or_null(change.before),
            after=instant_or_null(change.after),
            kept=change.kept,
        )
        for name, change in changes.runs
    ]
    return CalendarEditView(
        dry_run=True, outcome=outcome, schedules=changes.schedules, moves=moves, truncated=changes.truncated
    )
