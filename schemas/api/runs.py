"""Runs, what can be done to them, backfills and explanations."""

import json
import operator
from typing import Literal

from pydantic import Field, field_validator

from schemas.api.base import Body, Name, Timestamp
from schemas.api.views import Time, View
from schemas.free_text import MAX_CAUSE_LENGTH, storable
from schemas.vocabulary import Action, BackfillState, Cause, Origin, ReportedState, RunState, TransportResult


class RunNowBody(Body):
    scheduled_at: Timestamp | None = Field(None, description="A past instant. By default, the current second.")


class OutcomeBody(Body):
    state: ReportedState
    cause: str | None = Field(None, description="Any text. Beyond 4,096 characters, its middle is cut out.")

    @field_validator("cause", mode="before")
    @classmethod
    def _clean(cls, cause: object) -> object:
        """Clean the text rather than refuse it, because a refused report would leave the run's end unknown."""
        if cause is None:
            return None
        return storable(cause if isinstance(cause, str) else json.dumps(cause, ensure_ascii=False), MAX_CAUSE_LENGTH)


class DeadLetterFilter(Body):
    target: Name | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    dry_run: bool = False
    schedule: Name | None = Field(None, exclude_if=operator.not_)


class RedriveBody(DeadLetterFilter):
    include_paused: bool = Field(
        False, exclude_if=operator.not_, description="Also take the undelivered runs that a pause cancelled."
    )


class DismissBody(Body):
    reason: str | None = Field(None, max_length=1024, description="For the audit entry.")


class DismissManyBody(DeadLetterFilter, DismissBody):
    pass


class BackfillBody(Body):
    """Both ends are included."""

    start: Timestamp = Field(alias="from")
    to: Timestamp
    dry_run: bool = False
    allow_repeats: bool = Field(
        False, exclude_if=operator.not_, description="After a restore, also run instants that may have run before it."
    )


class AttemptView(View):
    n: int
    endpoint: str
    dispatched_at: Time
    finished_at: Time | None
    transport_result: TransportResult | None
    http_status: int | None
    error: str | None
    response: str | None = Field(
        None, description="The first kilobyte of a failed answer, as text. Only in a `GET`, and not for a read key."
    )


class OutcomeView(View):
    state: ReportedState
    cause: str | None
    reported_at: Time
    reported_by: str


class RunView(View):
    id: str
    schedule_id: str
    schedule_name: str
    schedule_version: int
    scheduled_at: Time
    scheduled_local: str
    moved_from: Time | None = Field(None, description="The recurrence's own instant, if the run was moved from it.")
    zone: str
    sequence: int
    origin: Origin
    action: Action
    target: str | None
    decided_at: Time
    tzdata_version: str
    state: RunState
    cause: Cause | None
    due_at: Time
    started_at: Time | None
    finished_at: Time | None
    missed_from: Time | None
    missed_through: Time | None
    blocked_by: str | None = Field(description="The open run for which an overlap skipped this one.")
    redrives: int
    dead_letter: bool = Field(description="It was not delivered, and has been neither redriven nor dismissed.")
    dismissed_at: Time | None
    next_attempt_at: Time | None
    waits_for: str | None = Field(
        None, description="In a `GET`: the hold, limit, block or earlier run that it waits for."
    )
    attempts: list[AttemptView]
    outcome: OutcomeView | None


class HeartbeatView(View):
    state: RunState
    cause: Cause | None
    cancelled: bool = Field(description="The job should stop: its run was cancelled or replaced.")
    deadline: Time | None = Field(description="Without another heartbeat or an outcome, it is `unknown` after this.")


class DismissedView(View):
    dry_run: bool
    count: int
    more: bool = Field(description="Further dead letters match: send the request again.")


class RefusalView(View):
    cause: Literal["target_unverified", "target_deleted", "schedule_deleted"]
    detail: str
    count: int


class RedrivenView(DismissedView):
    refused: list[RefusalView] = Field(description="The matching runs that cannot be delivered now. They stay.")


class BackfillView(View):
    id: str
    schedule_name: str
    start: Time = Field(alias="from")
    to: Time
    state: BackfillState
    done_through: Time | None
    progress: float = Field(ge=0, le=1, description="The share of the range that has been gone through.")
    runs_created: int
    runs_failed: int | None = Field(None, description="In a `GET`: the backfilled runs of its range that have failed.")
    already_ran: int
    created_at: Time
    created_by: str
    created_by_name: str | None = Field(None, description="The person's name or the key's description.")
    finished_at: Time | None


class StartedBackfillView(BackfillView):
    warnings: list[str] = Field(description="What it runs that you may not mean it to.")


class BackfillEstimateView(View):
    dry_run: Literal[True]
    would_run: int
    already_ran: int
    truncated: bool = Field(description="Counting stopped early, so the counts are lower bounds.")
    sample: list[Time]
    warnings: list[str]


ExplainedVerdict = Literal[RunState, "paused", "deferred", "not_due", "upcoming", "overdue", "expired"]


class ExplanationView(View):
    verdict: ExplainedVerdict
    summary: str
    in_pause: bool = Field(description="The schedule was paused at that time, whether or not it was due.")
    zone: str = Field(description="The schedule's zone at that time.")
    run: RunView | None
    before: Time | None = Field(description="The schedule's instant before this one.")
    after: Time | None = Field(description="The schedule's instant after this one.")
    moved_to: Time | None = Field(description="Where the run of this instant is, if it was moved.")
