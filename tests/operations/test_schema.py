"""The migrations yield the declared tables, and those hold the data model."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from scheduler.storage.schema import known_revisions, migrate
from schemas.tables import metadata
from tests.streams.rig import query
from tests.support.processes import run_duecourse
from tests.support.waiting import wait_until
from tests.support.world import open_world

DATA_MODEL = {
    "tenant": "tenant_id quota_triggers quota_dispatch_per_s quota_inflight catchup_rate_pct",
    "trigger": "trigger_id tenant_id name state current_version",
    "trigger_version": (
        "version_id trigger_id recurrence zone target_id payload_ref missed_policy overlap_policy catchup_horizon_s "
        "attempt_budget"
    ),
    "target": "target_id tenant_id kind endpoint verified_at verification_state",
    "audit_entry": "audit_id tenant_id actor action prior_value at",
    "due_index_row": "partition_id next_instant trigger_id version_id claimed_by",
    "fire": (
        "tenant_id trigger_id scheduled_instant sequence version_id origin state non_dispatch_cause decided_at "
        "tzdata_version"
    ),
    "attempt": "attempt_id fire_key n dispatched_at transport_result http_status token_jti",
    "partition_lease": "partition_id owner_id expires_at epsilon_ms_at_grant",
    "work_outcome": "fire_key terminal_state reported_at reported_by cause",
    "history_row": "row_key state attempts outcome",
}

# What Alembic does not compare: predicates of partial indexes, primary keys, collations, defaults, partitioning,
# CHECK constraints and the options of foreign keys.
DEFINITIONS = """
    SELECT indexdef AS text FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'
    UNION SELECT relname || ' ' || pg_get_partkeydef(oid) FROM pg_class WHERE relkind = 'p'
    UNION SELECT conname || ' ' || replace(pg_get_constraintdef(oid), ' NOT VALID', '') FROM pg_constraint
           WHERE contype IN ('c', 'f') AND connamespace = 'public'::regnamespace
    UNION SELECT concat_ws(' ', table_name, column_name, collation_name, column_default)
            FROM information_schema.columns
           WHERE table_schema = 'public' AND table_name NOT IN ('alembic_version', 'history_row')
"""


def connected(url):
    return sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=sa.NullPool
    ).begin()


@pytest.mark.filterwarnings("ignore:Can't validate argument")  # Alembic, on reflecting a NOT VALID constraint
def test_alembic_finds_no_difference_between_the_migrated_and_the_declared_tables(database_url):
    query(database_url, "SELECT ensure_history_day('2027-01-05')")

    def is_no_daily_partition(name, kind, _parents):
        return kind != "table" or not re.fullmatch(r"(fire|attempt|work_outcome)_\d{8}", name)

    with connected(database_url) as connection:
        options = {"include_name": is_no_daily_partition, "compare_type": True}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_index_predicates_keys_collations_defaults_and_partitioning_are_as_declared(database_url, empty_database_url):
    with connected(empty_database_url) as connection:
        metadata.create_all(connection)
    migrated, declared = (
        {row["text"] for row in query(url, DEFINITIONS)} for url in (database_url, empty_database_url)
    )
    assert migrated == declared
    assert any("trigger_by_name" in text and "WHERE (state <> 'deleted'" in text for text in migrated)


def test_all_eleven_entities_have_the_data_models_columns_and_a_fire_its_four_part_key(database_url):
    assert len(DATA_MODEL) == 11
    with connected(database_url) as connection:
        inspector = sa.inspect(connection)
        for entity, columns in DATA_MODEL.items():
            assert {column["name"] for column in inspector.get_columns(entity)} >= set(columns.split()), entity
        assert inspector.get_pk_constraint("fire")["constrained_columns"] == DATA_MODEL["fire"].split()[:4]


async def test_the_database_refuses_an_unknown_word_and_a_dangling_reference(database_url):
    async with open_world(database_url) as world:
        await world.put(cron="* * * * *")
        await world.go(60)  # which makes the day's partitions
    for damage, constraint in [
        ("UPDATE fire SET state = 'done'", "fire_state_check"),
        ("UPDATE trigger_version SET missed_policy = 'some'", "trigger_version_missed_policy_check"),
        ("UPDATE trigger SET current_version = gen_random_uuid()", "trigger_current_version_fkey"),
        ("DELETE FROM trigger_version", "trigger_current_version_fkey"),
    ]:
        with pytest.raises(psycopg.IntegrityError, match=constraint):
            query(database_url, damage)


async def test_a_schedule_cannot_have_anothers_version_and_an_edit_touches_none_of_its_indexes(database_url):
    async with open_world(database_url) as world:
        await world.put("one", cron="* * * * *")
        await world.put("other", cron="* * * * *")
        await world.put("one", cron="0 * * * *")
    with pytest.raises(psycopg.IntegrityError, match="trigger_current_version_fkey"):
        query(database_url, "UPDATE trigger SET current_version = (SELECT current_version FROM trigger LIMIT 1)")
    with psycopg.connect(database_url) as conn:
        conn.execute(
            """UPDATE trigger t SET current_version = v.version_id, updated_at = now()
                 FROM trigger_version v WHERE v.trigger_id = t.trigger_id AND number = 1"""
        )
        assert conn.execute("SELECT pg_stat_get_xact_tuples_hot_updated('trigger'::regclass)").fetchone() == (2,)


def test_the_constraints_reach_old_partitions_without_reading_or_rewriting_history(empty_database_url):
    with connected(empty_database_url) as connection:
        config = Config()
        config.set_main_option("script_location", "migrations:")
        config.attributes["connection"] = connection
        command.upgrade(config, "0005")
        # A migration that read this run would fail on its state.
        connection.exec_driver_sql(
            """SELECT ensure_history_day('2027-01-05');
               INSERT INTO fire (tenant_id, trigger_id, scheduled_instant, sequence, version_id, origin, state,
                                 decided_at, tzdata_version, utc_offset_s)
               VALUES ('acme', gen_random_uuid(), '2027-01-05Z', 0, gen_random_uuid(), 'sched', '?', now(), '', 0);
               INSERT INTO audit_entry (tenant_id, actor, action, at) VALUES ('', 'operator', 'clock.accept', now())"""
        )
    migrate(empty_database_url)
    assert query(empty_database_url, "SELECT tenant_id FROM audit_entry") == [{"tenant_id": None}]
    with pytest.raises(psycopg.errors.CheckViolation):
        query(empty_database_url, "UPDATE fire SET state = 'done'")


def test_two_migrations_at_once_both_succeed(empty_database_url):
    settings = {"DUECOURSE_DATABASE_URL": empty_database_url}
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
    with ThreadPoolExecutor() as pool:
        # Both are held at the lock and let go together, so that they really do meet.
        with psycopg.connect(empty_database_url, autocommit=True) as gate:
            gate.execute("SELECT pg_advisory_lock(hashtext('duecourse migrate'))")
            both = [pool.submit(run_duecourse, "migrate", settings=settings) for _ in range(2)]
            wait_until(lambda: len(query(empty_database_url, waiting)) == 2)
        outputs = [(each.result().stdout, each.result().stderr) for each in both]
    assert outputs == [(f"The database is at schema {known_revisions()[0]}.\n", "")] * 2
    assert query(empty_database_url, "SELECT count(*) FROM partition_lease") == [{"count": 64}]
