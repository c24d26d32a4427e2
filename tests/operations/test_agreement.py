"""One process with a wrong setting does no damage."""

import json

import pytest

from scheduler.ids import new_id
from scheduler.key_ring import KeyRing
from scheduler.localstack.ports import HOST, free_port
from schemas.kafka import Topics
from tests.operations.operating import YEARLY, all_ready, api_of, created, only_line, reaches, run_now, settings_for
from tests.streams.rig import query
from tests.support.api import T
from tests.support.processes import SECRET_KEYS, run_duecourse
from tests.support.receiver import receiving
from tests.support.release import migrate_to_first_schema
from tests.support.waiting import eventually

TYPO = SECRET_KEYS.upper()


@pytest.fixture
def settings(database_url):
    return settings_for(database_url, f"{HOST}:{free_port()}", Topics())


def refusal(settings, role, **changes):
    changed = settings | {f"DUECOURSE_{name}": value for name, value in changes.items()}
    return only_line(run_duecourse("serve", "--roles", role, "--port", free_port(), settings=changed, timeout=60))


def disagreements(database_url):
    checks = json.loads(run_duecourse("doctor", "--json", settings={"DUECOURSE_DATABASE_URL": database_url}).stdout)
    return [(check["status"], check["detail"]) for check in checks["checks"] if check["check"] == "settings"]


async def test_a_wrong_key_or_topic_is_refused_by_name_and_shown_by_doctor(database_url, settings, serve):
    process = serve("api,worker", settings)
    async with api_of(process) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/job", {"recurrence": YEARLY, "payload": "private"})
    assert [status for status, _ in disagreements(database_url)] == ["ok"]

    assert "DUECOURSE_SECRET_KEYS lacks the key" in refusal(settings, "worker", SECRET_KEYS=TYPO)
    assert "would write what the running process" in refusal(settings, "api", SECRET_KEYS=f"{TYPO},{SECRET_KEYS}")
    assert "DUECOURSE_EVENTS_TOPIC is evnets, but" in refusal(settings, "relay", EVENTS_TOPIC="evnets")
    shown = disagreements(database_url)
    assert len(shown) == 3 and all("was refused" in detail and TYPO not in detail for _, detail in shown)


async def test_runs_wait_for_a_worker_that_has_the_range_and_the_command(database_url, settings, serve):
    able = settings | {"DUECOURSE_EXEC_COMMANDS": json.dumps({"done": {"argv": ["/bin/true"]}})}
    front, worker = serve("api", able | {"DUECOURSE_EGRESS_ALLOW": ""}, wait=False), serve("worker", able)
    worker.stop()
    lacking = serve("worker", settings | {"DUECOURSE_EGRESS_ALLOW": ""})
    await all_ready(front)
    async with api_of(front) as api, receiving() as receiver:
        await created(api, T, {"grants": {"commands": ["done", "unknown"]}})
        targets = {
            "hook": {"kind": "http", "endpoint": receiver.url, "verified": True},
            "done": {"kind": "exec", "endpoint": "done"},
            "barred": {"kind": "http", "endpoint": receiver.url.replace("127.0.0.1", "127.0.0.2"), "verified": True},
            "unknown": {"kind": "exec", "endpoint": "unknown"},
        }
        runs = {}
        for name, target in targets.items():
            await created(api, f"{T}/targets/{name}", target)
            await created(api, f"{T}/schedules/{name}", {"recurrence": YEARLY, "target": name, "attempt_budget": 1})
            runs[name] = await run_now(api, name)
        for name in ("barred", "unknown"):
            assert (await reaches(api, runs[name], "failed"))["cause"] == "rejected"
        await eventually(lambda: lacking.log().count("runs wait for another worker") == 2)
        assert "DUECOURSE_EGRESS_ALLOW lacks" in (await api.post(f"{T}/targets/hook/verify")).refused(503)
        shown = disagreements(database_url)
        for words in ("DUECOURSE_EGRESS_ALLOW lacks 127.0.0.1/32", "DUECOURSE_EXEC_COMMANDS lacks done"):
            assert {status for status, detail in shown if words in detail} == {"failed"}
        for name in ("hook", "done"):
            assert (await reaches(api, runs[name], "pending"))["attempts"] == []

        await all_ready(worker.launch())
        for name in ("hook", "done"):
            assert len((await reaches(api, runs[name], "succeeded"))["attempts"]) == 1
        owners = "SELECT DISTINCT split_part(owner_id, ':', 2) AS pid FROM partition_lease"
        await eventually(lambda: query(database_url, owners) == [{"pid": str(worker.pid)}])


def test_a_recorded_setting_is_changed_by_a_checked_and_audited_command(database_url):
    def run(*arguments):
        return run_duecourse("installation", *arguments, settings={"DUECOURSE_DATABASE_URL": database_url})

    assert "less than or equal to 3650" in run("set", "history_days", "9999", "--yes").stderr
    assert run("set", "history_days", "30", "--yes").stdout == "The installation's history_days is now 30.\n"
    assert run("set", "exec_commands", "b, a").returncode == run("set", "egress_allow", "").returncode == 0
    shown = json.loads(run("show", "--json").stdout)
    assert shown["settings"] == {"history_days": 30, "egress_allow": [], "exec_commands": ["a", "b"]}
    assert [(entry["actor"], entry["subject"]) for entry in shown["audit"]][-1] == ("operator", "history_days")
    assert "installation.set history_days by operator" in run("show").stdout


async def test_a_release_database_refuses_a_wrong_key_and_keeps_its_year_of_history(empty_database_url, serve):
    url, ids = empty_database_url, (new_id(), new_id())
    migrate_to_first_schema(url)
    query(url, "INSERT INTO tenant (tenant_id, partition_id) VALUES ('acme', 0)")
    query(
        url,
        """INSERT INTO target (target_id, tenant_id, name, kind, endpoint, verification_state, secret, timeout_s,
                               created_at, updated_at)
           VALUES (%s, 'acme', 'hook', 'http', 'http://127.0.0.1:1', 'verified', %s, 10, now(), now())""",
        *(new_id(), KeyRing([SECRET_KEYS]).encrypt("acme", b"secret")),
    )
    query(url, "INSERT INTO projection_progress (consumer_group) VALUES ('billing-tenant-status')")
    query(url, "SELECT ensure_history_day(current_date - 365)")
    query(
        url,
        """INSERT INTO fire (tenant_id, trigger_id, scheduled_instant, sequence, version_id, origin, state, decided_at,
                             tzdata_version, utc_offset_s)
           VALUES ('acme', %s, current_date - 365 + time '12:00', 0, %s, 'sched', 'succeeded', now(), '', 0)""",
        *ids,
    )
    assert run_duecourse("migrate", settings={"DUECOURSE_DATABASE_URL": url}).returncode == 0

    settings = settings_for(url, f"{HOST}:{free_port()}", Topics())
    assert "DUECOURSE_SECRET_KEYS lacks the key" in refusal(settings, "api", SECRET_KEYS=TYPO)
    assert "this installation uses billing" in refusal(settings, "streams")
    serve("worker", settings)
    made_by_retention = "SELECT 1 FROM pg_tables WHERE tablename = 'fire_' || to_char(current_date + 1, 'YYYYMMDD')"
    await eventually(lambda: query(url, made_by_retention))
    assert any("HISTORY_DAYS is 90, but the installation holds more" in detail for _, detail in disagreements(url))
    assert len(query(url, "SELECT 1 FROM fire")) == 1
