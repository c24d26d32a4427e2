"""The health of the whole service, for the API and `doctor`."""

from datetime import datetime, timedelta
from importlib.metadata import version

from scheduler.operations.inspection import step_view
from scheduler.recurrence import TZDATA_VERSION
from scheduler.storage import clock_state, overview, service_switches
from scheduler.storage.database import Connection
from schemas.api.overview import (
    CommandsView,
    LeaseOwnerView,
    MinuteView,
    OutboxView,
    OverviewView,
    ProjectionView,
    WorkerView,
)
from schemas.placement import PARTITIONS
from schemas.times import format_instant, format_time

MINUTES = 60
_READER_COUNTS_FOR = timedelta(minutes=1)


async def read_overview(conn: Connection, now: datetime, commands_topic: str | None) -> OverviewView:
    """Return the overview. `now` is the database's own time, with any step of its clock."""
    clock, _ = await clock_state.read(conn)
    owners = await overview.lease_owners(conn, now)
    return OverviewView(
        version=version("duecourse"),
        database_time=format_time(now),
        schema_revision=await overview.schema_revision(conn),
        tzdata_version=TZDATA_VERSION,
        workers=[_worker(row) for row in await overview.live_workers(conn, now)],
        lease_owners=[LeaseOwnerView(owner=row.owner_id, partitions=row.partitions) for row in owners],
        unowned_partitions=PARTITIONS - sum(len(row.partitions) for row in owners),
        oldest_due_age_s=await overview.oldest_due_age_s(conn, now),
        outbox=_outbox(await overview.outbox_figures(conn)),
        projections=[_projection(row) for row in await overview.projections(conn)],
        commands=await _commands(conn, now, commands_topic),
        dispatch_held=await service_switches.held_by_operator(conn),
        clock_step=step_view(clock),
        series=await _last_hour(conn, now),
    )


def _worker(row: overview.WorkerRow) -> WorkerView:
    return WorkerView(
        id=row.owner_id,
        tzdata_version=row.tzdata_version,
        started_at=format_time(row.started_at),
        expires_at=format_time(row.expires_at),
    )


def _outbox(figures: overview.OutboxFigures) -> OutboxView:
    """Estimate the size from the span of the ids, if there were too many rows to count."""
    estimated = figures.counted == overview.MAX_OUTBOX_ROWS_COUNTED
    size = (figures.id_span or 0) if estimated else figures.counted
    return OutboxView(size=size, size_is_estimate=estimated, oldest_age_s=figures.oldest_age_s)


def _projection(row: overview.ProjectionRow) -> ProjectionView:
    return ProjectionView(
        consumer_group=row.consumer_group,
        lag=row.lag,
        current_at=format_time(row.current_at) if row.current_at else None,
        expired_records=row.expired_records,
        checked_at=format_time(row.checked_at),
    )


async def _commands(conn: Connection, now: datetime, topic: str | None) -> CommandsView | None:
    """Commands count as on if this process has their topic, or if another reads it now."""
    figures = await overview.command_figures(conn, now - timedelta(minutes=MINUTES))
    if not topic and (figures.checked_at is None or now - figures.checked_at > _READER_COUNTS_FOR):
        return None
    return CommandsView(
        lag=figures.lag,
        current_at=format_time(figures.current_at) if figures.current_at else None,
        checked_at=format_time(figures.checked_at) if figures.checked_at else None,
        rejected_last_hour=figures.rejected,
    )


async def _last_hour(conn: Connection, now: datetime) -> list[MinuteView]:
    minutes = [now.replace(second=0, microsecond=0) - timedelta(minutes=ago) for ago in reversed(range(MINUTES))]
    rows, share = await overview.runs_by_minute(conn, minutes[0], now)
    by_minute = {row.minute: row for row in rows}
    return [_minute(by_minute.get(minute, overview.MinuteRow(minute, 0, None)), share) for minute in minutes]


def _minute(row: overview.MinuteRow, share: float) -> MinuteView:
    p50_s, p99_s = row.lateness or (None, None)
    return MinuteView(
        minute=format_instant(row.minute),
        runs=round(row.runs / share),
        sampled=share < 1,
        lateness_p50_s=p50_s,
        lateness_p99_s=p99_s,
    )
