"""The guards and the positions, on real Postgres."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scheduler.storage.schema import migrate
from schemas.platform_events import PlatformTypes
from schemas.tables.projections import QUOTA_EXCEEDED
from streams.groups import consumer_groups
from streams.offsets import PartitionOffsets, Record, RecordBatch, Topic
from streams.projector import DatabaseBehind, Projector
from streams.storage.connection import open_engine
from tests.streams.rig import encoded, event, query
from tests.support.servers import new_database
from tests.support.waiting import eventually


class Projections:
    """Both groups' projectors over one partition."""

    def __init__(self, database_url, runner):
        self.url = database_url
        self.engine = open_engine(database_url)
        self.run = runner.run
        self.offset = 0
        topic = Topic("platform-events", "id", 1)
        self.projectors = [Projector(self.engine, group, topic, PlatformTypes()) for group in consumer_groups("test")]
        self.rewind()

    def rewind(self):
        async def read_extent(_partition):
            return PartitionOffsets(0, 1000, None)

        for projector in self.projectors:
            self.offset = self.run(projector.resume(0, read_extent))

    def apply(self, *values, start=None):
        start = self.offset if start is None else start
        records = [Record(offset, None, encoded(value)) for offset, value in enumerate(values, start)]
        self.offset = start + len(records)
        for projector in self.projectors:
            self.run(projector.apply(RecordBatch(0, start, self.offset, records)))

    def row(self, table, tenant="acme"):
        rows = query(self.url, f"SELECT * FROM {table} WHERE tenant_id = %s", tenant)
        return {name: value for row in rows for name, value in row.items() if name not in ("tenant_id", "updated_at")}

    def blocks(self, tenant="acme"):
        sql = "SELECT cause, began_at, ended_at FROM tenant_block WHERE tenant_id = %s ORDER BY cause, id"
        return [tuple(row.values()) for row in query(self.url, sql, tenant)]


@pytest.fixture
def projections_of():
    made = []
    with asyncio.Runner() as runner:
        yield lambda url: made.append(Projections(url, runner)) or made[-1]
        for each in made:
            runner.run(each.engine.dispose())


@pytest.fixture
def projections(database_url, projections_of):
    return projections_of(database_url)


@st.composite
def histories(draw):
    """A tenant's events in order. Their times differ by nanoseconds, and are written in several offsets."""
    events = []
    for nanos in sorted(draw(st.sets(st.integers(0, 2500), min_size=2, max_size=8))):
        hour = draw(st.integers(0, 9))
        at = f"2024-01-01T0{hour}:00:00.{nanos:09}+0{hour}:00"
        kind = draw(st.sampled_from(["provisioned", "activated", "suspended", "entitlements", "verdict"]))
        if kind == "entitlements":
            limits = draw(st.sampled_from([None, {"quota_triggers": nanos}, {"quota_inflight": None}]))
            data = {"entitlement_version": nanos, "enabled": draw(st.booleans()), "limits": limits}
        elif kind == "verdict":
            data = {
                "entitlement_version": draw(st.integers(0, 2)),
                "verdict": draw(st.sampled_from(["ok", "exceeded"])),
            }
        else:
            data = {"admin_emails": draw(st.sampled_from([None, [], [f"{nanos}@acme.example"]]))}
        events.append(event(kind, at=at, reason=str(nanos), **data))
    return events


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(histories(), st.data())
def test_any_shuffle_with_repeats_in_any_batches_gives_the_same_projections(projections, history, choices):
    ordered, shuffled = f"ordered-{projections.offset}", f"shuffled-{projections.offset}"
    projections.apply(*(each | {"tenant_id": ordered} for each in history))
    repeats = choices.draw(st.lists(st.sampled_from(history), max_size=4))
    remaining = [each | {"tenant_id": shuffled} for each in choices.draw(st.permutations(history + repeats))]
    while remaining:
        size = choices.draw(st.integers(1, 4))
        projections.apply(*remaining[:size])
        del remaining[:size]

    for table in ("tenant_status", "tenant_entitlement"):
        assert projections.row(table, shuffled) == projections.row(table, ordered)
    causes = f"""SELECT 'tenant_suspended' AS cause, tenant_id FROM tenant_status WHERE status <> 'active'
                 UNION SELECT 'not_entitled', tenant_id FROM tenant_entitlement WHERE NOT enabled
                 UNION SELECT 'quota_exceeded', tenant_id FROM tenant_entitlement WHERE {QUOTA_EXCEEDED}
                 ORDER BY 1, 2"""
    in_force = "SELECT cause, tenant_id FROM tenant_block WHERE ended_at IS NULL ORDER BY 1, 2"
    assert query(projections.url, in_force) == query(projections.url, causes)


def test_a_late_provisioning_supplies_its_emails_and_leaves_the_suspension(projections):
    projections.apply(event("suspended", at=2, reason="unpaid"))
    projections.apply(event("provisioned", at=1, admin_emails=["ops@acme.example"]), event("provisioned", "other"))
    row = projections.row("tenant_status")
    assert (row["status"], row["reason"], row["admin_emails"]) == ("suspended", "unpaid", ["ops@acme.example"])
    assert projections.row("tenant_status", "other")["status"] == "active"


@pytest.mark.parametrize("batched", [True, False])
def test_at_an_equal_time_the_later_record_wins_and_at_an_equal_version_the_first(projections, batched):
    events = [
        event("activated"),
        event("suspended"),
        event("entitlements", entitlement_version=1, enabled=False),
        event("entitlements", at=5, entitlement_version=1, enabled=True),
    ]
    for batch in [events] if batched else [[each] for each in events]:
        projections.apply(*batch)
    assert projections.row("tenant_status")["status"] == "suspended"
    assert projections.row("tenant_entitlement")["enabled"] is False


def test_a_verdict_ranks_by_version_before_time_and_needs_no_snapshot(projections):
    projections.apply(event("verdict", at=1, entitlement_version=3, verdict="exceeded", reason="runs"))
    projections.apply(event("verdict", at=9, entitlement_version=2, verdict="ok"))
    row = projections.row("tenant_entitlement")
    assert (row["verdict"], row["verdict_version"], row["verdict_reason"]) == ("exceeded", 3, "runs")
    assert (row["entitlement_version"], row["enabled"], row["limits"]) == (None, True, {})


def second(number):
    return datetime.fromisoformat(event("activated", at=number)["occurred_at"])


@pytest.mark.parametrize("batched", [True, False])
def test_each_block_lasts_from_the_event_that_begins_it_to_the_first_that_ends_it(projections, batched):
    events = [
        event("suspended", at=1),
        event("deleted", at=2),
        event("activated", at=3),
        event("activated", at=4),
        event("suspended", at=2),  # late
        event("suspended", at=5),
        event("verdict", at=10, entitlement_version=1, verdict="exceeded"),
        event("entitlements", at=11, entitlement_version=1, enabled=False),
        event("verdict", at=12, entitlement_version=1, verdict="ok"),
        event("verdict", at=13, entitlement_version=1, verdict="exceeded"),
        event("entitlements", at=14, entitlement_version=2, enabled=False),  # It clears the verdict.
        event("verdict", at=15, entitlement_version=1, verdict="exceeded"),  # superseded
        event("entitlements", at=16, entitlement_version=3, enabled=True),
        event("entitlements", at=17, entitlement_version=4, enabled=True),
    ]
    for batch in [events] if batched else [[each] for each in events]:
        projections.apply(*batch)
    assert projections.blocks() == [
        ("not_entitled", second(11), second(16)),
        ("quota_exceeded", second(10), second(12)),
        ("quota_exceeded", second(13), second(14)),
        ("tenant_suspended", second(1), second(3)),
        ("tenant_suspended", second(5), None),
    ]


def test_a_block_neither_begins_nor_ends_in_the_future(projections):
    def now():
        return query(projections.url, "SELECT clock_timestamp() AS now")[0]["now"]

    before = now()
    for kind, hours in (("suspended", 1), ("activated", 2)):
        projections.apply(event(kind) | {"occurred_at": (before + timedelta(hours=hours)).isoformat()})
    [(_, began_at, ended_at)] = projections.blocks()
    assert before < began_at < ended_at < now()


def test_a_repair_that_writes_a_tenants_first_row_under_an_older_event_leaves_no_block(projections):
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

    async def commit_once_waited_for(repair):
        await eventually(lambda: query(projections.url, waiting))
        repair.commit()

    with psycopg.connect(projections.url) as repair, ThreadPoolExecutor() as threads:
        repair.execute("INSERT INTO tenant_status (tenant_id, status, occurred_at) VALUES ('acme', 'active', now())")
        committed = threads.submit(asyncio.run, commit_once_waited_for(repair))
        projections.apply(event("suspended", at=1))
        committed.result()
    assert (projections.row("tenant_status")["status"], projections.blocks()) == ("active", [])


def test_a_block_ends_though_its_status_row_was_deleted_by_hand(projections):
    projections.apply(event("suspended", at=1))
    query(projections.url, "DELETE FROM tenant_status RETURNING 1")
    projections.apply(event("activated", at=2))
    assert projections.blocks() == [("tenant_suspended", second(1), second(2))]


def test_limits_are_stored_as_given_and_each_snapshot_replaces_them(projections):
    limits = {"quota_triggers": 2**63 - 1, "quota_inflight": None, "quota_dispatch_per_s": 0}
    projections.apply(event("entitlements", entitlement_version=0, enabled=True, limits=limits | {"seats": 3}))
    assert projections.row("tenant_entitlement")["limits"] == limits
    projections.apply(event("entitlements", entitlement_version=1, enabled=True))
    assert projections.row("tenant_entitlement")["limits"] == {}


def audited(projections):
    return query(projections.url, "SELECT actor, action, prior_value, detail FROM audit_entry ORDER BY audit_id")


def test_a_deletion_holds_against_older_events_until_a_newer_one(projections):
    projections.apply(event("deleted", at=5), event("activated", at=4))
    projections.apply(event("provisioned", at=1))
    assert projections.row("tenant_status")["status"] == "deleted"
    projections.apply(event("activated", at=6), event("deleted", at=5))
    assert projections.row("tenant_status")["status"] == "active"


def test_the_audit_trail_has_each_real_change_once_also_after_a_replay(projections):
    events = [
        event("provisioned"),
        event("activated", at=1),
        event("suspended", at=3, reason="unpaid"),
        event("activated", at=2),
        event("deleted", at=4),
        event("entitlements", entitlement_version=1, enabled=True, limits={"quota_triggers": 5}),
        event("entitlements", entitlement_version=2, enabled=True, limits={"quota_triggers": 5}),
        event("verdict", entitlement_version=2, verdict="exceeded"),
    ]
    for _ in range(2):
        projections.rewind()
        projections.apply(*events)
    entries = audited(projections)
    assert [(each["actor"], each["action"], each["detail"].get("status")) for each in entries] == [
        ("platform", "tenant.status", "active"),
        ("platform", "tenant.status", "suspended"),
        ("platform", "tenant.status", "deleted"),
        ("platform", "tenant.entitlement", None),
        ("platform", "tenant.verdict", None),
    ]
    assert (entries[0]["prior_value"], entries[2]["prior_value"]["reason"]) == (None, "unpaid")


def test_a_purged_tenants_event_is_rejected_once_and_gets_no_projection(projections):
    query(projections.url, "INSERT INTO tenant (tenant_id, partition_id, deleted_at) VALUES ('acme', 0, now())")
    for _ in range(2):
        projections.rewind()
        projections.apply(event("provisioned", admin_emails=["ops@acme.example"]))
    assert projections.row("tenant_status") == {} and not audited(projections)
    (rejected,) = query(projections.url, "SELECT reason FROM rejected_event")
    assert "the operator has deleted the tenant acme" in rejected["reason"]


def test_a_former_owner_cannot_repeat_a_batch_and_nobody_can_skip_one(projections):
    projections.apply(event("activated"), event("suspended"))
    projections.apply(event("activated"), start=0)
    with pytest.raises(DatabaseBehind):
        projections.apply(event("activated", at=9), start=3)
    assert projections.row("tenant_status")["status"] == "suspended"


def test_a_rejected_value_is_cut_to_16_kib_and_a_replay_keeps_no_second_copy(projections):
    for _ in range(2):
        projections.rewind()
        projections.apply(b"\0" * 20_000, None)
    kept = query(projections.url, "SELECT id, value FROM rejected_event ORDER BY id")
    assert kept == [{"id": 1, "value": b"\0" * 16384}, {"id": 2, "value": None}]


def test_an_event_that_postgres_refuses_is_rejected_and_its_batch_goes_on(postgres_url, projections_of):
    with new_database(postgres_url) as url:
        name = urlsplit(url).path[1:]
        query(postgres_url, f"DROP DATABASE {name}")
        query(postgres_url, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
        migrate(url)
        projections_of(url).apply(event("suspended", "a"), event("suspended", reason="未払い"), event("suspended", "b"))
        assert len(query(url, "TABLE tenant_status")) == 2
        assert [row["offset"] for row in query(url, "TABLE rejected_event")] == [1]
