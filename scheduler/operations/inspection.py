"""The installation as the operator sees it, for the API, `doctor` and `installation show`."""

from typing import Any

from scheduler.decisions.installation.clock_steps import SMALLEST_STEP, ClockState
from scheduler.decisions.installation.shared_settings import KEYS, RECORDED, disagreements
from scheduler.operations.transactions import Resources
from scheduler.storage import clock_repair, clock_state, installation, leases
from schemas.times import format_time

_AUDIT_ENTRIES_SHOWN = 100


async def inspect_installation(resources: Resources) -> dict[str, Any]:
    """It reads every due row, to count those from the future."""
    async with resources.database.connection() as conn:
        state, now = await clock_state.read(conn)
        recorded, processes = await installation.settings(conn), await installation.processes(conn)
        entries = await installation.audit_entries(conn, _AUDIT_ENTRIES_SHOWN)
        return {
            "settings": {name: recorded[name] for name in (KEYS, *RECORDED) if name in recorded},
            "processes": [
                {"id": each.process_id, "roles": each.roles, "settings": each.settings}
                for each in processes
                if not each.refusal
            ],
            "disagreements": [each._asdict() for each in disagreements(recorded, processes)],
            "clock_step": step_view(state),
            "leases_from_the_future": len(await leases.from_the_future(conn)),
            "positions_from_the_future": await clock_repair.count_due_rows(conn, now + SMALLEST_STEP),
            "audit": [entry | {"at": format_time(entry["at"])} for entry in entries],
        }


def step_view(state: ClockState) -> dict[str, Any] | None:
    return {"step_s": state.step_s, "stepped_from": format_time(state.stepped_from)} if state.stepped_from else None
