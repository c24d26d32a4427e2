"""Schedules and their versions."""

from typing import Literal

from pydantic import Field

from schemas.api.base import Body, Timestamp
from schemas.api.definition import Definition, GivenZone, Recurrence, StoredZone
from schemas.api.views import Time, View
from schemas.vocabulary import Action, Cause, RunState, ScheduleState


class SchedulePatch(Definition):
    """Each field that is named replaces the stored one. The others stay."""

    recurrence: Recurrence = Field(default_factory=Recurrence)
    zone: GivenZone = Field(
        None, description="If omitted it stays, unless a new recurrence names another. Null restores the default."
    )


class PauseBody(Body):
    reason: str | None = Field(None, max_length=1024)
    until: Timestamp | None = Field(None, description="When the pause ends by itself. An instant right then runs.")


class ResumeBody(Body):
    catch_up: bool = Field(False, description="Treat the pause as an outage. By default it continues from now.")


class EditView(View):
    """What an edit would do."""

    dry_run: Literal[True]
    outcome: Literal["created", "updated", "unchanged"]
    changed: list[str]
    added: list[Time] = Field(description="The first instants that only the new definition runs.")
    removed: list[Time] = Field(description="The first instants that only the stored one runs.")
    compared_through: Time | None = Field(
        None, description="If set, later instants were only sampled, so an empty list may lack some of those."
    )
    warnings: list[str]


class PauseView(View):
    actor: str
    actor_name: str | None = Field(None, description="Only for a person, or a key with a description.")
    reason: str | None
    until: Time | None = Field(None, description="Only if the pause ends by itself.")


class RecentRun(View):
    id: str
    scheduled_at: Time
    state: RunState
    cause: Cause | None


class _ScheduleIdentity(View):
    id: str
    name: str
    version: int


# Fields come in the reverse order of the bases, so the identity is first.
class ScheduleView(Definition, _ScheduleIdentity):
    zone: StoredZone
    action: Action
    state: ScheduleState
    pause: PauseView | None
    next_run_at: Time | None
    finished: bool = Field(description="No instant is to come.")
    warnings: list[str]
    summary: str = Field(description="The rule in words.")
    created_at: Time
    updated_at: Time
    recent: list[RecentRun] = Field(default_factory=list, description="Only with `?recent=`. Newest first.")


class PausedView(ScheduleView):
    runs_cancelled: int = Field(description="The waiting runs that this pause cancelled.")
    runs_in_flight: int = Field(description="The runs that go on, but are not retried.")


class ResumedView(ScheduleView):
    catch_up: bool = Field(description="The instants of the pause follow `missed_policy`. If false, none runs.")
    instants_missed: int = Field(description="The instants that fell in the pause, apart from a cancelled one-off.")
    truncated: bool = Field(description="Counting stopped early, so `instants_missed` is a lower bound.")
    runs_requeued: int = Field(description="The runs that the pause cancelled, and `catch_up` has queued again.")
    runs_cancelled: int = Field(description="The runs that the pause cancelled, and that stay cancelled.")
    paused_at: Time | None = Field(description="When the pause began. Null if the schedule was not paused.")
    resumed_at: Time | None = Field(description="A backfill from `paused_at` to this runs what was passed over.")


class VersionView(Definition, View):
    zone: StoredZone
    version: int
    action: Action
    summary: str
    effective_at: Time = Field(description="It governs the instants after this.")
    created_at: Time
    created_by: str
    created_by_name: str | None = Field(None, description="The person's name or the key's description.")
