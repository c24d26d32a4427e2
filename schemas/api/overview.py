"""The service as its operator sees it."""

from pydantic import Field

from schemas.api.installation import ClockStepView
from schemas.api.views import Time, View


class WorkerView(View):
    id: str
    tzdata_version: str
    started_at: Time
    expires_at: Time


class LeaseOwnerView(View):
    owner: str
    partitions: list[int]


class OutboxView(View):
    size: int
    size_is_estimate: bool
    oldest_age_s: float | None


class ProjectionView(View):
    consumer_group: str
    lag: int = Field(description="Records not yet applied.")
    current_at: Time | None = Field(description="Every record published before this has been applied.")
    expired_records: int
    checked_at: Time


class CommandsView(View):
    lag: int = Field(description="Records not yet applied, when a reader last looked.")
    current_at: Time | None = Field(description="Every record published before this has been applied.")
    checked_at: Time | None = Field(description="Every partition has had a reader since. Null if none ever had.")
    rejected_last_hour: int = Field(description="Those that are still kept, counted up to 100,000.")


class MinuteView(View):
    minute: Time
    runs: int = Field(description="Runs scheduled in this minute.")
    sampled: bool = Field(description="There were too many to read: the figures are estimates from a sample.")
    lateness_p50_s: float | None
    lateness_p99_s: float | None


class OverviewView(View):
    version: str
    database_time: Time
    schema_revision: str
    tzdata_version: str
    workers: list[WorkerView]
    lease_owners: list[LeaseOwnerView]
    unowned_partitions: int
    oldest_due_age_s: float | None = Field(description="Null if nothing is overdue.")
    outbox: OutboxView
    projections: list[ProjectionView]
    commands: CommandsView | None = Field(description="Null while commands over Kafka are off.")
    dispatch_held: bool
    clock_step: ClockStepView | None = Field(description="While it stands, nothing is run, changed or dropped.")
    series: list[MinuteView] = Field(description="The last hour, oldest first.")


class DispatchView(View):
    held: bool


class RejectedEventView(View):
    id: int
    consumer_group: str
    topic: str
    partition: int
    offset: int
    reason: str
    value: str | None = Field(description="The record's first 4 KiB, with bytes that are not UTF-8 escaped.")
    rejected_at: Time
