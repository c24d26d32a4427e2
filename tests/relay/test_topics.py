import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from relay.acls import Acl, Principals, acl_drift, under_declared_names, wanted_acls
from relay.admin import Admin
from relay.topic_settings import declared_settings, setting_drift
from relay.topics import Declaration, apply, check
from scheduler.localstack.ports import HOST, free_port
from scheduler.settings import Settings
from schemas.errors import Misconfigured, Unavailable
from schemas.kafka import KafkaConnection, Topics
from tests.support.kafka import create_topics, delete_topics, unique_topics
from tests.support.processes import run_duecourse, service_settings
from tests.support.waiting import wait_until

OURS = Principals(producer="User:us")


@pytest.fixture
def names(kafka_servers):
    names = unique_topics()
    yield names
    delete_topics(kafka_servers, names.names)


@pytest.fixture
def admin(kafka_servers):
    return AdminClient({"bootstrap.servers": kafka_servers})


def test_apply_declares_fourteen_days_and_check_notices_a_change(kafka, kafka_servers, names, admin):
    settings = service_settings("postgresql:///unused", kafka_servers, names)
    assert check(kafka, names).drift == [f"topic {name} does not exist" for name in (names.events, names.dlq)]

    applied = run_duecourse("topics", "apply", "--with-platform-events", settings=settings)
    assert (applied.returncode, applied.stderr) == (0, "")
    assert "the cluster has no authorizer" in applied.stdout
    for name in names.names:
        (described,) = admin.describe_configs([ConfigResource("topic", name)]).values()
        assert described.result()["retention.ms"].value == "1209600000"
        assert described.result()["segment.ms"].value == "86400000"
        assert len(admin.list_topics(name, timeout=30).topics[name].partitions) == 12
    assert apply(kafka, names).changes == []

    shorter = ConfigEntry("retention.ms", "1000", incremental_operation=AlterConfigOpType.SET)
    (altered,) = admin.incremental_alter_configs(
        [ConfigResource("topic", names.dlq, incremental_configs=[shorter])]
    ).values()
    altered.result()
    wait_until(lambda: check(kafka, names).drift)
    checked = run_duecourse("topics", "check", settings=settings)
    assert checked.returncode == 1
    assert f"drift: {names.dlq} has retention.ms=1000, not 1209600000" in checked.stdout

    assert apply(kafka, names).changes == [f"set retention.ms=1209600000 on {names.dlq}"]
    assert check(kafka, names).drift == []


def test_a_longer_retention_is_shortened_only_when_enforced(kafka, names, admin):
    apply(kafka, names)
    forever = ConfigEntry("retention.ms", "-1", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", names.events, incremental_configs=[forever])
    admin.incremental_alter_configs([resource])[resource].result()
    wait_until(lambda: check(kafka, names).drift)

    report = apply(kafka, names)
    assert (report.changes, len(report.drift)) == ([], 1)
    assert "deletes records" in report.drift[0] and "--enforce" in report.drift[0]
    assert apply(kafka, names, enforce=True).changes == [f"set retention.ms=1209600000 on {names.events}"]


@pytest.mark.parametrize(
    ("name", "found", "risky"),
    [
        ("retention.ms", "2592000000", [True]),
        ("retention.ms", "604800000", [False]),
        ("segment.ms", "604800000", [False]),
        ("segment.ms", "3600000", []),
        ("max.message.bytes", "2097164", []),
        ("max.message.bytes", "2000", [False]),
        ("min.insync.replicas", "3", [True]),
        ("min.insync.replicas", "1", [False]),
        ("cleanup.policy", "compact", [True]),
        ("cleanup.policy", "compact,delete", [False]),
    ],
)
def test_a_setting_is_risky_to_correct_if_that_weakens_it_or_deletes_records(name, found, risky):
    assert [bool(each.risk) for each in setting_drift(declared_settings(2), {name: found})] == risky


def test_unmanaged_settings_are_neither_set_nor_checked(kafka, kafka_servers, names, admin):
    create_topics(kafka_servers, [names.events], partitions=1)
    unmanaged = Settings(kafka_unmanaged_settings="segment.ms, cleanup.policy").kafka_unmanaged_settings
    assert apply(kafka, names, Declaration(partitions=1, unmanaged=unmanaged)).drift == []
    assert check(kafka, names, Declaration(partitions=1)).drift == [
        f"{name} has segment.ms=604800000, not 86400000" for name in (names.events, names.dlq)
    ]


def test_a_mistyped_unmanaged_setting_is_refused():
    with pytest.raises(Misconfigured, match=r"has 'segment\.s', which is not one of retention\.ms, "):
        Declaration(unmanaged=["segment.s"]).config(1)


def test_another_partition_count_is_drift_that_apply_leaves_to_the_operator(kafka, names, admin):
    declaration = Declaration(partitions=2)
    apply(kafka, names, declaration)
    admin.create_partitions([NewPartitions(names.events, 3)])[names.events].result()
    wait_until(lambda: check(kafka, names, declaration).drift)
    report = apply(kafka, names, declaration)
    assert report.changes == []
    assert [line.partition(". ")[0] for line in report.drift] == [f"{names.events} has 3 partitions, not 2"]


@pytest.mark.parametrize(("replication", "in_sync"), [(1, "1"), (2, "1"), (3, "2"), (5, "2")])
def test_two_replicas_must_be_in_sync_from_a_replication_of_three(replication, in_sync):
    assert Declaration().config(replication)["min.insync.replicas"] == in_sync


def test_more_replicas_in_sync_than_exist_is_refused():
    with pytest.raises(Misconfigured, match="MIN_INSYNC_REPLICAS is 2, but replication is 1"):
        Declaration(min_insync_replicas=2).config(1)


def test_an_unreachable_broker_gets_one_clear_line_and_no_noise(capfd):
    servers = f"{HOST}:{free_port()}"
    with pytest.raises(Unavailable, match=f"^cannot reach Kafka at {servers} over PLAINTEXT$"):
        Admin(KafkaConnection(servers), "test", timeout_s=0.3).describe("schedule-events")
    assert capfd.readouterr().err == ""


def test_a_list_of_principals_may_hold_the_names_of_certificates():
    settings = Settings(kafka_reader_principals="User:CN=a,O=b, User:c")
    assert settings.kafka_reader_principals == ["User:CN=a,O=b", "User:c"]


def drift_beside(*foreign):
    return acl_drift(Topics(), OURS, [*wanted_acls(Topics(), OURS), *foreign])


def listed_under(name):
    return [acl._replace(principal=name) for acl in wanted_acls(Topics(), OURS)]


def test_a_principal_is_known_by_the_name_under_which_the_cluster_lists_its_acls():
    existing = under_declared_names(listed_under("User:987"), {"User:us": ["User:987"]})
    assert acl_drift(Topics(), OURS, existing) == []


def test_no_writer_is_stopped_before_the_producers_own_acl_is_listed():
    drift = acl_drift(Topics(), OURS, listed_under("User:987"))
    assert [each.add for each in drift if each.add] == wanted_acls(Topics(), OURS)
    assert not any(each.remove for each in drift)


def test_readers_and_writers_of_other_topics_are_no_drift():
    assert drift_beside(Acl("User:x", "READ", "schedule-events"), Acl("User:x", "WRITE", "schedule-")) == []


@pytest.mark.parametrize(
    "wide", [Acl("User:x", "WRITE", "schedule-", pattern="PREFIXED"), Acl("User:x", "ALL", "*")], ids=str
)
def test_a_wider_grant_is_overridden_and_not_removed(wide):
    drift = drift_beside(wide)
    denials = [Acl("User:x", "WRITE", topic, permission="DENY") for topic in ("schedule-events", "schedule-dlq")]
    assert [(each.add, each.remove) for each in drift] == [(denial, None) for denial in denials]
    assert drift_beside(wide, *denials) == []


def test_a_wide_grant_to_everyone_is_left_to_the_operator_since_a_denial_would_stop_us_too():
    assert [(each.add, each.remove) for each in drift_beside(Acl("User:*", "ALL", "*"))] == [(None, None)] * 2
