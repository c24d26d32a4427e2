"""The checks of `duecourse doctor` that need only the overview and the installation's state. No I/O."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from scheduler.cli.client.screen import Item, counted
from scheduler.decisions.installation.clock_steps import REMEDY, describe
from scheduler.recurrence import TZDATA_VERSION

CHECKS = ("leases", "dispatch", "due lag", "outbox lag", "projection lag", "clock", "tzdata", "settings", "clock step")
LAG_WARNING_S, LAG_FAILURE_S = 10, 60
CLOCK_WARNING_S, CLOCK_FAILURE_S = 1, 30
_START_ROLE = "start `duecourse serve --roles {0}`, or read the log of the {0} that runs"


class CheckResult(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str | None = None


def check_overview(overview: Item, asked_at: datetime, answered_at: datetime) -> Iterator[CheckResult]:
    """Check the overview. The two times are this machine's, from before and after it was read."""
    now = datetime.fromisoformat(overview["database_time"])
    yield _leases(overview)
    if overview["dispatch_held"]:
        yield CheckResult("dispatch", "warning", "held: every run waits", "run `duecourse dispatch release`")
    else:
        yield CheckResult("dispatch", "ok", "not held")
    commands = list(_commands(overview["commands"], now)) if overview.get("commands") else []
    remedy = "start more workers, and check that Postgres keeps up"
    if any(each.check == "command lag" and each.status != "ok" for each in commands):
        remedy = f"timers wait for unread commands, so mend the command lag first; if this lasts, {remedy}"
    yield _lag("due lag", overview["oldest_due_age_s"], "the oldest undecided instant", remedy)
    relay = f"check that Kafka answers; {_START_ROLE.format('relay')}"
    yield _lag("outbox lag", overview["outbox"]["oldest_age_s"], "the oldest unsent event", relay)
    yield _projections(overview["projections"], now)
    yield from commands
    yield _clock(max((asked_at - now).total_seconds(), (now - answered_at).total_seconds(), 0))
    yield _tzdata(overview, now)


def _leases(overview: Item) -> CheckResult:
    workers = counted(len(overview["workers"]), "worker")
    if not overview["workers"]:
        return CheckResult("leases", "failed", "no worker is alive, so nothing runs", _START_ROLE.format("worker"))
    if unowned := overview["unowned_partitions"]:
        remedy = "a take-over needs up to 15 s; if this lasts, read the workers' logs"
        return CheckResult(
            "leases", "failed", f"{counted(unowned, 'partition')} with no owner, among {workers}", remedy
        )
    return CheckResult("leases", "ok", f"every partition is owned, by {workers}")


def _lag(check: str, age_s: float | None, what: str, remedy: str) -> CheckResult:
    detail = "nothing waits" if age_s is None else f"{what} has waited {age_s:,.1f} s"
    if (age_s or 0) < LAG_WARNING_S:
        return CheckResult(check, "ok", detail)
    return CheckResult(check, "warning" if (age_s or 0) < LAG_FAILURE_S else "failed", detail, remedy)


def _projections(groups: list[Item], now: datetime) -> CheckResult:
    check, start = "projection lag", _START_ROLE.format("streams")
    if not groups:
        return CheckResult(check, "warning", "platform events have never been read", start)
    for group in groups:
        name = group["consumer_group"]
        if group["expired_records"]:
            detail = f"{counted(group['expired_records'], 'platform event')} expired before {name} read them"
            remedy = "repair with `duecourse tenant status` and `tenant entitlement`, then run `platform acknowledge`"
            return CheckResult(check, "warning", f"{detail}, so a suspended tenant may count as active", remedy)
        if group["current_at"] is None:
            return CheckResult(check, "warning", f"{name} has not caught up yet; {group['lag']:,} to go", start)
        behind_s = (now - datetime.fromisoformat(group["current_at"])).total_seconds()
        if behind_s >= LAG_FAILURE_S:
            return CheckResult(check, "failed", f"{name} was last current {behind_s:,.0f} s ago", start)
    return CheckResult(check, "ok", f"{counted(sum(group['lag'] for group in groups), 'platform event')} to apply")


def _commands(commands: Item, now: datetime) -> Iterator[CheckResult]:
    check, remedy = "command lag", "start `duecourse serve --roles commands`, or read `/readyz` of the one that runs"
    to_go = f"{counted(commands['lag'], 'command')} to apply"
    if commands["checked_at"] is None:
        yield CheckResult(check, "failed", "the topic of commands has never been read", remedy)
    elif commands["current_at"] is None:
        yield CheckResult(check, "warning", f"the reader has not caught up yet; {to_go}", remedy)
    elif (behind_s := (now - datetime.fromisoformat(commands["current_at"])).total_seconds()) < LAG_WARNING_S:
        yield CheckResult(check, "ok", to_go)
    else:
        detail = f"the reader was last current {behind_s:,.0f} s ago, and last saw {to_go}"
        yield CheckResult(check, "warning" if behind_s < LAG_FAILURE_S else "failed", detail, remedy)
    if rejected := commands["rejected_last_hour"]:
        detail = f"{counted(rejected, 'command')} rejected in the last hour"
        yield CheckResult("commands", "warning", detail, "`duecourse commands rejected --all-tenants` has the causes")
    else:
        yield CheckResult("commands", "ok", "none rejected in the last hour")


def _clock(apart_s: float) -> CheckResult:
    if apart_s < CLOCK_WARNING_S:
        return CheckResult("clock", "ok", f"this machine and the database agree within {CLOCK_WARNING_S} s")
    detail = f"this machine and the database are {apart_s:,.1f} s apart"
    remedy = "synchronise both with NTP; schedules follow the database's clock"
    return CheckResult("clock", "warning" if apart_s < CLOCK_FAILURE_S else "failed", detail, remedy)


def _tzdata(overview: Item, now: datetime) -> CheckResult:
    used = sorted({overview["tzdata_version"], *(worker["tzdata_version"] for worker in overview["workers"])})
    upgrade = "install the newest `tzdata` package for every role; `duecourse tzdata diff` shows what it moves"
    if len(used) > 1:
        return CheckResult("tzdata", "failed", f"the processes use different rules: {', '.join(used)}", upgrade)
    if used[0] < str(now.year - 1):
        return CheckResult("tzdata", "warning", f"the rules {used[0]} are over a year old", upgrade)
    if used[0] != TZDATA_VERSION:
        detail = f"the service has {used[0]} and this command {TZDATA_VERSION}, so `preview` may differ"
        return CheckResult("tzdata", "warning", detail, "install the same `tzdata` package in both")
    return CheckResult("tzdata", "ok", f"{used[0]} everywhere")


def check_installation(installation: Item) -> Iterator[CheckResult]:
    for each in installation["disagreements"]:
        yield CheckResult("settings", each["status"], each["detail"], each["remedy"])
    if not installation["disagreements"]:
        yield CheckResult("settings", "ok", f"no disagreement; processes running: {len(installation['processes'])}")
    leases, positions = installation["leases_from_the_future"], installation["positions_from_the_future"]
    if step := installation["clock_step"]:
        yield CheckResult("clock step", "failed", f"{describe(step['step_s'])}, so nothing runs", REMEDY)
    elif leases or positions:
        detail = f"{counted(leases, 'lease')} and {counted(positions, 'schedule')} are from the future"
        yield CheckResult("clock step", "failed", detail, "a running worker repairs them within about a minute")
    else:
        yield CheckResult("clock step", "ok", "there is none, and nothing is from the future")
