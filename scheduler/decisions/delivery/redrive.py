"""Whether a run that has ended can be redriven, and if not, why."""

from typing import Literal, NamedTuple

from scheduler.decisions.owed import FATES, Fate, Recoverable
from scheduler.decisions.run import Run
from scheduler.decisions.spec import Version
from schemas.errors import Conflict


class Obstacle(NamedTuple):
    """Why none of a version's runs can be delivered now."""

    cause: Literal["target_unverified", "target_deleted", "schedule_deleted"]
    detail: str


def check_redrivable(
    run: Run, recoverable: Recoverable, *, attempt_delivered: bool, attempt_in_flight: bool, backfilled: bool
) -> None:
    """Raise `Conflict` unless the run ended undelivered, and recently enough.

    A cancelled run's last attempt may still be in flight, or may have got through after the cancel.
    `backfilled` says that a backfill has its own run for this instant.
    """
    if run.is_open:
        raise Conflict(f"the run is still {run.state}; only a run that has ended can be redriven", cause="run_open")
    if run.state == "skipped":
        why = "the run was skipped, so it has no delivery to repeat; a backfill runs a skipped instant"
        raise Conflict(why, cause="run_skipped")
    if run.delivered_at or attempt_delivered or FATES[run.state, run.cause] is Fate.DELIVERED:
        why = "the run was delivered, and only an undelivered run can be redriven; start a manual run instead"
        raise Conflict(why, cause="run_delivered")
    if attempt_in_flight:
        raise Conflict("an attempt of the run is still in flight; wait for its result", cause="attempt_in_flight")
    if backfilled:
        raise Conflict("a backfill has already run this instant", cause="run_backfilled")
    if run.instant < recoverable.instant_from and run.finished_at and run.finished_at < recoverable.ended_from:
        raise Conflict("the run is beyond the retention of history; start a manual run instead", cause="run_expired")


def obstacle_to(
    version: Version, *, schedule_deleted: bool, target_kind: str | None, verification_state: str | None
) -> Obstacle | None:
    """Return what prevents delivery of the version's runs. The last two arguments are None if its target is gone."""
    spec = version.spec
    if schedule_deleted:
        return Obstacle("schedule_deleted", f"the schedule {version.name} is deleted")
    if spec.target_id and target_kind != spec.action:
        why = f"there is no {spec.action} target {spec.target_name} any more; create it again"
        return Obstacle("target_deleted", why)
    if spec.target_id and verification_state != "verified":
        why = f"the target {spec.target_name} is not verified ({verification_state}); verify it first"
        return Obstacle("target_unverified", why)
    return None
