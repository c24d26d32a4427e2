import json

import pytest
from click.testing import CliRunner

from scheduler.cli.platform import platform


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, **settings: CliRunner().invoke(
        platform, line, env={f"DUECOURSE_{name.upper()}": value for name, value in settings.items()}
    )


@pytest.mark.parametrize(
    ("line", "type_name", "data"),
    [
        ("suspended acme --reason unpaid", "tenant.suspended", {"reason": "unpaid"}),
        ("tenant.activated acme", "tenant.activated", {}),
        (
            "provisioned acme --admin-email a@x --admin-email b@x",
            "tenant.provisioned",
            {"admin_emails": ["a@x", "b@x"]},
        ),
        (
            "entitlements acme --version 2 --limit quota_triggers=5 --limit quota_inflight=null",
            "tenant.entitlements.updated",
            {"entitlement_version": 2, "enabled": True, "limits": {"quota_triggers": 5, "quota_inflight": None}},
        ),
        (
            "entitlements acme --version 0 --disabled",
            "tenant.entitlements.updated",
            {"entitlement_version": 0, "enabled": False},
        ),
        (
            "verdict acme --version 2 exceeded",
            "tenant.quota.verdict",
            {"entitlement_version": 2, "verdict": "exceeded"},
        ),
    ],
)
def test_emit_builds_the_event_that_its_words_describe(run, line, type_name, data):
    event = json.loads(run(f"emit {line} --dry-run").stdout)
    assert (event["type"], event["tenant_id"], event["data"]) == (type_name, "acme", data)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frozen acme", "use one of provisioned"),
        ("suspended 'no spaces'", "tenant_id"),
        ("suspended acme --version 1", "--version does not go with suspended"),
        ("suspended acme --occurred-at 2999-01-01T00:00:00Z", "in the future"),
        ("entitlements acme", "entitlements needs --version"),
        ("entitlements acme --version 1 --limit seats=1", "not one of quota_triggers"),
        ("entitlements acme --version 1 --limit quota_triggers", "whole number"),
        ("entitlements acme --version 1 --limit quota_triggers=-1", "quota_triggers"),
        ("verdict acme --version 1", "needs ok or exceeded"),
    ],
)
def test_emit_refuses_an_event_that_would_not_apply(run, line, cause):
    result = run(f"emit {line} --dry-run")
    assert result.exit_code != 0
    assert cause in result.output + str(result.exception)


def test_emit_publishes_under_the_tenants_key_and_replay_rewinds_groups_that_never_ran(
    run, kafka_servers, topics, read_topic
):
    settings = {"kafka_bootstrap_servers": kafka_servers, "platform_topic": topics.platform}
    printed = run("emit suspended acme", platform_type_suspended="account.frozen", **settings).stdout
    (record,) = read_topic(topics.platform).wait_for(1)
    assert (record.key, record.json["type"], record.json) == (b"acme", "account.frozen", json.loads(printed))
    assert "to read 1 offsets" in run("replay", group_prefix=topics.platform, **settings).stdout


def test_emit_names_a_missing_topic(run, kafka_servers):
    result = run("emit suspended acme", kafka_bootstrap_servers=kafka_servers, platform_topic="no-such-topic")
    assert "the topic no-such-topic does not exist" in str(result.exception)
