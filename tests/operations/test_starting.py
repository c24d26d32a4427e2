"""A process that cannot start says why in one line. Kafka's absence is no such reason."""

import socket

import pytest

from scheduler.localstack.ports import HOST, free_port
from scheduler.settings import load_settings
from schemas.errors import Misconfigured
from schemas.kafka import Topics
from tests.operations.operating import EVERY_SECOND, YEARLY, api_of, created, only_line, reaches, run_now, settings_for
from tests.streams.rig import query
from tests.support.api import T
from tests.support.processes import run_duecourse
from tests.support.receiver import receiving
from tests.support.waiting import eventually


def without_kafka(database_url):
    return settings_for(database_url, f"{HOST}:{free_port()}", Topics())


def refusal(database_url, *arguments, **changes):
    settings = without_kafka(database_url) | {f"DUECOURSE_{name}": value for name, value in changes.items()}
    return only_line(run_duecourse(*(arguments or ("serve", "--port", free_port())), settings=settings, timeout=60))


def test_an_unmigrated_database_is_refused_with_the_command_to_run(empty_database_url):
    assert refusal(empty_database_url) == "duecourse: the database has no schema yet; run `duecourse migrate`"


@pytest.mark.parametrize("arguments", [(), ("migrate",)], ids=["serve", "migrate"])
def test_a_schema_from_a_later_release_is_refused_with_both_remedies(database_url, arguments):
    query(database_url, "UPDATE alembic_version SET version_num = '9999'")
    line = refusal(database_url, *arguments)
    assert "schema 9999, which this release does not know" in line
    assert "upgrade Duecourse" in line and "restore a backup" in line


def test_migrating_a_database_that_holds_another_programs_tables_changes_nothing(empty_database_url):
    query(empty_database_url, "CREATE TABLE tenant (id int)")
    assert 'relation "tenant" already exists' in refusal(empty_database_url, "migrate")
    tables = query(empty_database_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables == [{"tablename": "tenant"}]


def test_an_unreachable_postgres_is_named_without_its_password():
    line = refusal(f"postgresql://duecourse:hunter2@{HOST}:{free_port()}/duecourse")
    assert line.startswith("duecourse: cannot reach Postgres at DUECOURSE_DATABASE_URL") and "hunter2" not in line


def test_a_busy_port_is_named(database_url):
    with socket.create_server((HOST, 0)) as occupant:
        port = occupant.getsockname()[1]
        line = refusal(database_url, "serve", "--port", port)
    assert f"cannot listen on {HOST}:{port}" in line and "in use" in line


def test_a_missing_setting_is_named(database_url):
    assert refusal(database_url, SECRET_KEYS="") == "duecourse: DUECOURSE_SECRET_KEYS is not set"


def test_all_bad_settings_are_named_in_one_line(database_url):
    line = refusal(database_url, HISTORY_DAYS="a month", TOKEN="hunter2")
    assert "DUECOURSE_HISTORY_DAYS" in line and "DUECOURSE_TOKEN" in line and "hunter2" not in line


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("DATABASE_URL", "mysql://hunter2@host/name", "DUECOURSE_DATABASE_URL: must be a URL such as postgresql://"),
        ("SECRET_KEYS", "hunter2", "DUECOURSE_SECRET_KEYS: must be comma-separated keys of at least 32 characters"),
        ("URL", "localhost:8080", "DUECOURSE_URL: must start with http://"),
        ("LOG_LEVEL", "loud", "DUECOURSE_LOG_LEVEL: Input should be 'debug'"),
        ("EGRESS_ALLOW", "intranet", "DUECOURSE_EGRESS_ALLOW: 'intranet' does not appear to be"),
        ("EXEC_COMMANDS", "{hunter2", "is not valid JSON"),
        ("EXEC_COMMANDS", '{"report": {"argv": []}}', "DUECOURSE_EXEC_COMMANDS.report.argv"),
        ("KAFKA_SECURITY_PROTOCOL", "SASL_SSL", "DUECOURSE_KAFKA_SASL_USERNAME is not set"),
        ("KAFKA_SSL_CA_FILE", "no-such-file.pem", "DUECOURSE_KAFKA_SSL_CA_FILE: Path does not point to a file"),
    ],
)
def test_a_bad_setting_is_named_with_its_fault_and_never_a_secret(monkeypatch, tmp_path, name, value, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(f"DUECOURSE_{name}", value)
    with pytest.raises(Misconfigured) as refused:
        load_settings()
    assert words in str(refused.value) and "hunter2" not in str(refused.value)


async def test_api_and_worker_start_work_and_stop_while_kafka_is_down(database_url, serve):
    process = serve("api,worker", without_kafka(database_url))
    async with api_of(process) as api, receiving() as receiver:
        await created(api, T, {})
        await created(api, f"{T}/schedules/beat", {"recurrence": EVERY_SECOND, "max_runs": 1})
        await created(api, f"{T}/targets/hook", {"kind": "http", "endpoint": receiver.url, "verified": True})
        await created(api, f"{T}/schedules/job", {"recurrence": YEARLY, "target": "hook"})
        run = await reaches(api, await run_now(api, "job"), "succeeded")
        assert [request.id for request in receiver.requests] == [run["id"]]
        await eventually(lambda: api.items(f"{T}/schedules/beat/runs", state="succeeded"))
    assert process.stop() == 0
    waiting = query(database_url, "SELECT body::json->>'type' AS type FROM outbox")
    assert sorted(row["type"] for row in waiting) == ["schedule.created", "schedule.created", "schedule.triggered"]
