"""States of a running service that the tests of its clients share. `call(method, path, body)` is below a tenant."""

from datetime import UTC, datetime, timedelta

from schemas.times import format_instant
from tests.support.waiting import wait_until

YEARLY = {"recurrence": {"cron": "@yearly"}}
# Nothing is ever sent to it: each target here is held or unverified.
_UNUSED_ENDPOINT = {"kind": "http", "endpoint": "http://127.0.0.1:9/"}


def soon():
    return format_instant(datetime.now(UTC) + timedelta(seconds=2))


def wait_until_late(instant):
    """Waits until the instant is past by more than a `late_after_s` of 1."""
    wait_until(lambda: datetime.now(UTC) - datetime.fromisoformat(instant) > timedelta(seconds=1.2))


def held_run(call, name):
    """Makes a schedule and a held target of that name, and returns the id of a run that waits for it."""
    call("PUT", f"/targets/{name}", _UNUSED_ENDPOINT | {"verified": True})
    call("POST", f"/targets/{name}/hold", {})
    call("PUT", f"/schedules/{name}", YEARLY | {"target": name})
    return call("POST", f"/schedules/{name}/run", {})["id"]


def unverified_run(call, name):
    """Makes a schedule and an unverified target of that name, and returns the id of its dead letter."""
    call("PUT", f"/targets/{name}", _UNUSED_ENDPOINT)
    call("PUT", f"/schedules/{name}", YEARLY | {"target": name})
    run_id = call("POST", f"/schedules/{name}/run", {})["id"]
    wait_until(lambda: call("GET", f"/runs/{run_id}")["dead_letter"])
    return run_id


def deferred_one_off(call, name):
    """Makes a one-off that came due while its tenant is over quota, and is now late. Returns its instant."""
    instant = soon()
    call("PUT", f"/schedules/{name}", {"recurrence": {"at": instant}, "late_after_s": 1})
    call("PUT", "/entitlement", {"verdict": "exceeded"})
    wait_until_late(instant)
    return instant


def end_deferral(call, name):
    """Returns the id of the dead letter that the deferred one-off becomes, as its tenant may not catch up."""
    call("PUT", "", {"catchup_rate_pct": 0})
    call("PUT", "/entitlement", {"verdict": "ok"})
    [run] = wait_until(lambda: call("GET", f"/dead-letters?schedule={name}")["items"])
    return run["id"]


def moved_east():
    """Returns a definition that is due in an hour, and the same in a zone where that time has passed."""
    due = datetime.now(UTC) + timedelta(hours=1)
    before = {"recurrence": {"cron": f"{due.minute} {due.hour} {due.day} {due.month} *"}}
    return before, before | {"zone": "Asia/Tokyo"}
