"""The client's log against Postgres, in both directions."""

import math

from tests.faults.history import grouped


def _during(moment, write):
    return moment is not None and write.began <= moment <= write.ended


def acknowledged_writes_are_stored(history):
    schedules = {(schedule.tenant, schedule.name): schedule for schedule in history.schedules}
    versions = {(version.schedule, version.number): version for version in history.versions}
    pauses = grouped([pause for pause in history.pauses if not pause.by_system], "schedule")

    def is_stored(write, schedule):
        if write.kind == "put":
            version = versions.get((schedule.id, write.body["payload"]["revision"]))
            return version and write.answer["version"] == version.number and _during(version.effective_at, write)
        if write.kind == "delete":
            return _during(schedule.deleted_at, write)
        if write.until:
            ends = (write.until, None) if schedule.deleted_at else (write.until,)
            return any(
                _during(pause.paused_at, write) and pause.until == write.until and pause.resumed_at in ends
                for pause in pauses[schedule.id]
            )
        paused = any(pause.paused_at <= write.ended < (pause.resumed_at or math.inf) for pause in pauses[schedule.id])
        return paused == (write.kind == "pause")

    for write in history.writes:
        if write.acknowledged and write.kind in ("put", "delete", "pause", "resume"):
            schedule = schedules.get((write.tenant, write.name))
            if not schedule or not is_stored(write, schedule):
                yield f"the {write.kind} of {write.tenant}/{write.name} at {write.began} is not in the database"


def stored_changes_were_asked_for(history):
    """A write that was refused at its first try has changed nothing, and the system acts only with a reason."""
    possible = [write for write in history.writes if write.acknowledged or write.repeated]
    writes, definitions = grouped(possible, "tenant", "name", "kind"), history.definitions()
    names = {schedule.id: (schedule.tenant, schedule.name) for schedule in history.schedules}
    suspended = {standing.tenant for standing in history.published if standing.value == "suspended"}

    changes = [(version.schedule, "put", version.effective_at) for version in history.versions]
    changes += [(schedule.id, "delete", schedule.deleted_at) for schedule in history.schedules]
    for pause in history.pauses:
        if not pause.by_system:
            changes.append((pause.schedule, "pause", pause.paused_at))
            if pause.resumed_at != pause.until:
                changes.append((pause.schedule, "resume", pause.resumed_at))
            if pause.until and pause.until not in {write.until for write in writes[*names[pause.schedule], "pause"]}:
                yield f"nobody asked for a pause of schedule {pause.schedule} until {pause.until}"
        elif pause.reason == "breaker" and definitions.get((pause.schedule, 1), {}).get("disable_after_failures"):
            continue
        elif pause.reason != "tenant_suspended" or names[pause.schedule][0] not in suspended:
            yield f"the system paused schedule {pause.schedule} as {pause.reason}, with no ground"
    for schedule_id, kind, at in changes:
        tenant, name = names.get(schedule_id, (None, schedule_id))
        if at and not any(_during(at, write) for write in writes[tenant, name, kind]):
            yield f"nobody asked for the {kind} of {tenant}/{name} at {at}"


def manual_runs_happen_once(history):
    stored = {run.id for run in history.runs if run.sequence >= 2}
    answered = set()
    for key, writes in grouped([w for w in history.writes if w.kind == "run" and w.acknowledged], "key").items():
        ids = {write.answer["id"] for write in writes}
        answered |= ids
        if len(ids) > 1:
            yield f"the Idempotency-Key {key} gave {len(ids)} runs"
    yield from (f"the manual run {run} was acknowledged and is not in the database" for run in answered - stored)
    yield from (f"the manual run {run} is in the database and in no answer" for run in stored - answered)


def reported_outcomes_are_kept(history):
    reported = {report.run: report.state for report in history.reports}
    for report in history.reports:
        if report.statuses[-1] != 200:
            yield f"the only report of {report.run} was answered with {report.statuses[-1]}"
    for run in history.runs:
        if run.outcome != reported.get(run.id) or (run.outcome and run.state not in (run.outcome, "cancelled")):
            yield f"{run.id} is {run.state} with the outcome {run.outcome}; its job reported {reported.get(run.id)}"


def no_request_meets_an_internal_error(history):
    """An outage is a 503. The load earns only a barred tenant's 409, and the 422 of an `until` that has passed."""
    barred = {standing.tenant for standing in history.published}
    yield from (f"a report of {report.run} got a 500" for report in history.reports if 500 in report.statuses)
    for write in history.writes:
        fair = write.acknowledged or (write.statuses[-1] == 409 and write.tenant in barred)
        fair = fair or (write.statuses[-1] == 422 and (write.until or math.inf) <= write.ended)
        if 500 in write.statuses or not fair:
            yield f"the {write.kind} of {write.tenant}/{write.name} got {write.statuses}: {write.answer}"
