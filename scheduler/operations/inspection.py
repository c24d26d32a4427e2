"""The installation as the operator sees it, for the API, `doctor` and `installation show`."""

from collections.abc import Callable

import orjson

from scheduler.decisions.installation.clock_steps import SMALLEST_STEP, ClockState
from scheduler.decisions.installation.shared_settings import KEYS, RECORDED, disagreements
from scheduler.operations.transactions import Resources
from scheduler.storage import clock_repair, clock_state, installation, leases
from scheduler.storage.listings.audit import AuditRow
from schemas.api.installation import ClockStepView, DisagreementView, InstallationView, ProcessView
from schemas.api.tenants import AuditView
from schemas.times import format_time

_AUDIT_ENTRIES_SHOWN = 100


async def inspect_installation(resources: Resources) -> InstallationView:
    """Return the installation's state. It reads every due row, to count those from the future."""
    async with resources.database.connection() as conn:
        state, now = await clock_state.read(conn)
        recorded, processes = await installation.settings(conn), await installation.processes(conn)
        entries = await installation.audit_entries(conn, _AUDIT_ENTRIES_SHOWN)
        return InstallationView(
            settings={name: recorded[name] for name in (KEYS, *RECORDED) if name in recorded},
            processes=[
                ProcessView(id=each.process_id, roles=list(each.roles), settings=dict(each.settings))
                for each in processes
                if not each.refusal
            ],
            disagreements=[DisagreementView(**each._asdict()) for each in disagreements(recorded, processes)],
            clock_step=step_view(state),
            leases_from_the_future=len(await leases.from_the_future(conn)),
            positions_from_the_future=await clock_repair.count_due_rows(conn, now + SMALLEST_STEP),
            audit=[audit_view(entry, orjson.loads) for entry in entries],
        )


def step_view(state: ClockState) -> ClockStepView | None:
    if state.step_s is None or state.stepped_from is None:
        return None
    return ClockStepView(step_s=state.step_s, stepped_from=format_time(state.stepped_from))


def audit_view(row: AuditRow, read_json: Callable[[str], object] = orjson.Fragment) -> AuditView:
    """Return an audit entry's view. By default its JSON values are passed on unparsed."""
    return AuditView(
        id=row.audit_id,
        at=format_time(row.at),
        actor=row.actor,
        actor_name=row.actor_name,
        action=row.action,
        subject=row.subject,
        schedule_id=row.trigger_id,
        prior_value=read_json(row.prior_value or "null"),
        detail=read_json(row.detail or "null"),
    )
