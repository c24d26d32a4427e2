import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.cli.health_checks import check_overview
from scheduler.recurrence import TZDATA_VERSION
from tests.cli.shell import Shell
from tests.support.waiting import wait_until

YEARLY = {"recurrence": {"cron": "@yearly"}}
NOW = datetime(2026, 6, 1, tzinfo=UTC)
WORKER = {"tzdata_version": TZDATA_VERSION}
GROUP = {"consumer_group": "g", "lag": 0, "expired_records": 0, "current_at": NOW.isoformat()}
COMMANDS = {"lag": 3, "current_at": NOW.isoformat(), "checked_at": NOW.isoformat(), "rejected_last_hour": 0}
HEALTHY = {
    "database_time": NOW.isoformat(),
    "tzdata_version": TZDATA_VERSION,
    "workers": [WORKER],
    "unowned_partitions": 0,
    "oldest_due_age_s": 0.2,
    "outbox": {"oldest_age_s": None},
    "projections": [GROUP],
    "commands": COMMANDS,
    "dispatch_held": False,
}


def statuses(report):
    return {check["check"]: check["status"] for check in report["checks"]}


def test_a_tenant_is_created_changed_repaired_and_deleted(cli, tenant):
    name = f"{tenant}-2"
    cli(f"tenant create {name} --quota-triggers 5 --quota-inflight 2 --grant-topic a --admin-email a@example.com")
    changed = cli.json(f"tenant update {name} --grant-topic b --unset quota_inflight")
    assert (changed["quota_triggers"], changed["quota_inflight"]) == (5, None)
    assert (changed["grants"]["topics"], changed["admin_emails"]) == (["a", "b"], ["a@example.com"])
    assert "suspended (unpaid)" in cli(f"tenant status {name} suspended --reason unpaid").stdout
    cli(f"tenant entitlement {name} --disabled --version 3")
    entitled = cli.json(f"tenant entitlement {name} --quota-triggers 1")["entitlement"]
    assert (entitled["enabled"], entitled["entitlement_version"], entitled["limits"]["quota_triggers"]) == (False, 3, 1)
    assert "--yes" in cli(f"tenant delete {name}", code=2).stderr
    cli(f"tenant delete {name} --yes")
    assert name not in cli("tenant list").stdout


def test_dispatch_is_held_and_released(cli, api):
    try:
        cli("dispatch hold")
        assert "held" in cli("overview").stdout
    finally:
        cli("dispatch release")
    assert api.call("GET", "/v1/overview")["dispatch_held"] is False


def test_rejected_events_are_listed(cli):
    assert cli.json("events rejected") == {"items": [], "next": None}


def test_tail_reads_one_tenants_events_from_now_or_from_the_start(bare, service, api, call, tenant, read_topic):
    shell = Shell(bare.folder, service.settings).having(tenant=tenant)
    topic = read_topic(service.settings["DUECOURSE_EVENTS_TOPIC"])
    call("PUT", "/schedules/before", YEARLY)
    wait_until(lambda: any(event["tenant_id"] == tenant for event in topic.events()))
    with shell.start("events tail --type created --json") as tail:
        try:
            assert "from now" in tail.stderr.readline()
            api.call("PUT", f"/v1/tenants/{tenant}-other", {})
            api.call("PUT", f"/v1/tenants/{tenant}-other/schedules/foreign", YEARLY)
            call("POST", "/schedules/before/pause", {})
            call("PUT", "/schedules/after", YEARLY)
            assert json.loads(tail.stdout.readline())["data"]["schedule_name"] == "after"
        finally:
            tail.send_signal(signal.SIGINT)
    assert tail.returncode == 130
    types = [line.split()[1] for line in shell("events tail --no-follow --schedule before").stdout.splitlines()]
    assert types == ["schedule.created", "schedule.paused"]


def test_doctor_works_from_the_api_alone(cli):
    found = statuses(cli.json("doctor"))
    assert (found["database"], found["leases"], found["clock"], found["topics"]) == ("ok", "ok", "ok", "skipped")


def test_doctor_works_from_the_database_alone_and_gives_the_remedy(bare, database_url):
    assert "start `duecourse serve --roles worker`" in bare.having(database_url=database_url)("doctor", code=1).stdout


def test_doctor_misses_the_reader_of_commands_only_where_they_are_on(bare, database_url):
    off = bare.having(database_url=database_url)
    assert "command lag" not in statuses(off.json("doctor", code=1))
    assert statuses(off.having(commands_topic="orders").json("doctor", code=1))["command lag"] == "failed"


def test_doctor_finds_a_missing_migration_and_missing_topics(bare, empty_database_url, kafka_servers):
    shell = bare.having(database_url=empty_database_url, kafka_bootstrap_servers=kafka_servers, events_topic="absent")
    checks = shell.json("doctor", code=1)["checks"]
    assert {check["check"]: check["remedy"] for check in checks if check["status"] == "failed"} == {
        "migrations": "run `duecourse migrate`",
        "topics": "run `duecourse topics apply`",
    }


def test_doctor_with_nothing_to_check_does_not_pass(bare):
    assert "nothing to check" in bare("doctor", code=2).stderr


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({}, {}),
        ({"unowned_partitions": 3}, {"leases": "failed"}),
        ({"dispatch_held": True}, {"dispatch": "warning"}),
        ({"oldest_due_age_s": 15}, {"due lag": "warning"}),
        ({"outbox": {"oldest_age_s": 90}}, {"outbox lag": "failed"}),
        ({"projections": [GROUP | {"current_at": "2026-05-31T23:00:00Z"}]}, {"projection lag": "failed"}),
        ({"commands": None}, {}),
        ({"commands": COMMANDS | {"current_at": None}}, {"command lag": "warning"}),
        ({"commands": COMMANDS | {"current_at": "2026-05-31T23:59:45Z"}}, {"command lag": "warning"}),
        ({"commands": COMMANDS | {"current_at": "2026-05-31T23:00:00Z"}}, {"command lag": "failed"}),
        ({"commands": COMMANDS | {"rejected_last_hour": 2}}, {"commands": "warning"}),
        ({"database_time": (NOW - timedelta(seconds=45)).isoformat()}, {"clock": "failed"}),
        ({"workers": [WORKER, {"tzdata_version": "2020a"}]}, {"tzdata": "failed"}),
    ],
)
def test_each_trouble_is_found_by_its_own_check(figures, expected):
    troubles = [finding for finding in check_overview(HEALTHY | figures, NOW, NOW) if finding.status != "ok"]
    assert {finding.check: finding.status for finding in troubles} == expected
    assert all(finding.remedy for finding in troubles)


@pytest.mark.parametrize(
    ("current_at", "start"), [(NOW, "start more workers"), (NOW - timedelta(seconds=20), "timers wait")]
)
def test_due_lag_is_put_down_to_the_reader_of_commands_while_that_is_behind(current_at, start):
    figures = {"oldest_due_age_s": 15, "commands": COMMANDS | {"current_at": current_at.isoformat()}}
    remedies = {finding.check: finding.remedy for finding in check_overview(HEALTHY | figures, NOW, NOW)}
    assert remedies["due lag"].startswith(start)
