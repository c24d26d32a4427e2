import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import psycopg
import pytest
from prometheus_client import REGISTRY

from relay.gapless import GaplessProducer
from relay.low_water_marks import LowWaterMarks, SettledIds, Slice
from relay.ordered_relay import EVERY_DESTINATION
from relay.storage import OutboxStorage
from scheduler.localstack.kafka import run_tool
from schemas.placement import shard_of
from tests.relay.outbox_rows import first_copies, reports, running_relay, waiting, write
from tests.support.kafka import create_topics, delete_topics, limit_record_size
from tests.support.waiting import wait_until

NEIGHBOUR = next(name for number in range(999) if shard_of(name := f"tenant-{number}") == shard_of("acme"))


def test_rows_arrive_byte_for_byte_on_their_topic_and_a_rolled_back_one_never(
    database, database_url, kafka, topics, read_topic
):
    def relayed():
        return REGISTRY.get_sample_value("duecourse_events_relayed_total", {"destination": "events"}) or 0

    before = relayed()
    with running_relay(database_url, kafka, topics) as role:
        wait_until(lambda: role.problems() == [])
        with database.transaction(force_rollback=True):
            write(database, "acme", 0)
        event = write(database, "acme", 1, padding="Zürich 🕰 %s '", notify=False)
        dead_letter = write(database, "acme", 2, "dlq", notify=False)
        wait_until(lambda: waiting(database) == 0)

    assert [(each.key, each.value) for each in read_topic(topics.events).read_to_end()] == [(b"acme", event)]
    assert [(each.key, each.value) for each in read_topic(topics.dlq).read_to_end()] == [(None, dead_letter)]
    assert relayed() == before + 1
    assert REGISTRY.get_sample_value("duecourse_loop_last_success_timestamp_seconds", {"loop": "relay"}) > 0


def test_a_delete_does_not_read_the_rows_that_an_open_transaction_keeps_from_vacuum(database, database_url):
    with psycopg.connect(database_url) as bystander, closing(OutboxStorage(database_url)) as storage:
        bystander.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        bystander.execute("SELECT FROM outbox")
        fill = "INSERT INTO outbox (shard, tenant_id, destination, body) SELECT 0, 'acme', 'events', '{}' FROM "
        database.execute(fill + "generate_series(1, 5000); DELETE FROM outbox")
        database.execute("ANALYZE outbox")
        database.execute(fill + "generate_series(1, 200)")

        marks = LowWaterMarks()
        marks.advance(5000, {})
        storage.lock([0], 1)
        rows = storage.oldest([Slice(0)], marks, EVERY_DESTINATION, 200, 2**20)
        storage.delete(rows)
        storage._locker.execute("SELECT pg_stat_force_next_flush()")
        read = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = 'outbox_pkey'"
        assert 200 <= database.execute(read).fetchone()[0] < 1000
    assert waiting(database) == 0


def test_three_relays_keep_each_tenants_order_while_writers_commit_out_of_order(
    database, database_url, kafka, topics, read_topic
):
    # All in two shards, so that one writer's open transaction leaves holes among the others' rows.
    tenants = [name for number in range(500) if shard_of(name := f"tenant-{number}") < 2][:8]

    def keep_writing(tenant):
        chance, committed = random.Random(tenant), []
        with psycopg.connect(database_url, autocommit=True) as writer:
            for number in range(0, 180, 3):
                rolled_back = chance.random() < 0.1
                with writer.transaction(force_rollback=rolled_back):
                    for each in range(number, number + 3):
                        write(writer, tenant, each)
                    time.sleep(chance.choices([0, 0.01, 0.3], [60, 35, 5])[0])
                committed += [] if rolled_back else range(number, number + 3)
        return committed

    with ExitStack() as relays, ThreadPoolExecutor(len(tenants)) as writers:
        roles = [relays.enter_context(running_relay(database_url, kafka, topics)) for _ in range(3)]
        wait_until(lambda: not any(role.problems() for role in roles))
        committed = dict(zip(tenants, writers.map(keep_writing, tenants), strict=True))
        wait_until(lambda: waiting(database) == 0)

    assert first_copies(read_topic(topics.events).read_to_end()) == committed


def test_an_id_is_settled_once_its_writer_ends_whatever_other_transactions_are_open(database, database_url):
    horizon = SettledIds()
    with (
        closing(OutboxStorage(database_url)) as storage,
        psycopg.connect(database_url) as slow_writer,
        psycopg.connect(database_url) as bystander,
    ):

        def settled():
            for _ in range(2):
                horizon.observe(storage.last_id(), storage.writers())
            return horizon.settled

        bystander.execute("SELECT pg_current_xact_id(), count(*) FROM outbox")
        write(database, "acme", 1)
        assert settled() == 1
        write(slow_writer, "acme", 2)
        write(database, "acme", 3)
        assert settled() == 1
        slow_writer.commit()
        assert settled() == 3


def test_a_frozen_relay_lets_go_and_sends_only_later_copies_when_it_wakes(
    database, database_url, kafka, topics, read_topic
):
    for number in range(5):
        write(database, "acme", number)
    with closing(OutboxStorage(database_url)) as frozen:
        frozen.lock([shard_of("acme")], 1)
        in_hand = frozen.oldest([Slice(shard_of("acme"))], LowWaterMarks(), EVERY_DESTINATION, 100, 1_000_000)
        with running_relay(database_url, kafka, topics):
            write(database, "acme", 5)
            write(database, "other", 0)
            assert first_copies(read_topic(topics.events).wait_for(1)) == {"other": [0]}
            wait_until(lambda: waiting(database) == 0)

        GaplessProducer(kafka, topics, threading.Event()).publish(in_hand)
        with pytest.raises(psycopg.Error):
            frozen.delete(in_hand)

    records = read_topic(topics.events).read_to_end()
    assert [each.json["number"] for each in records if each.key == b"acme"] == [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4]


def test_a_batch_takes_a_bounded_number_of_bytes_from_each_shard_and_at_least_one_row(database, database_url):
    for number in range(6):
        write(database, "large", number, padding="x" * 300_000)
        write(database, "small", number)
    slices = [Slice(shard_of("large")), Slice(shard_of("small"))]
    with closing(OutboxStorage(database_url)) as storage:

        def tenants(rows, size):
            return [row[2] for row in storage.oldest(slices, LowWaterMarks(), EVERY_DESTINATION, rows, size)]

        assert tenants(4, 500_000) == [b"large", b"small"] * 2 + [b"small"] * 2
        assert tenants(4, 1) == [b"large", b"small"]


def test_a_missing_dlq_is_reported_holds_only_its_own_rows_and_is_used_once_it_exists(
    database, database_url, kafka, kafka_servers, topics, read_topic
):
    topics = replace(topics, dlq=f"{topics.dlq}-late")
    write(database, "acme", 0, "dlq")
    write(database, "acme", 1)
    with running_relay(database_url, kafka, topics) as role, ExitStack() as cleanup:
        read_topic(topics.events).wait_for(1)
        expected = [f"topic {topics.dlq} does not exist: run `duecourse topics apply`"]
        wait_until(lambda: role.problems() == expected, what=role.problems)
        wait_until(lambda: waiting(database) == 1)
        cleanup.callback(delete_topics, kafka_servers, [topics.dlq])
        create_topics(kafka_servers, [topics.dlq])
        assert first_copies(read_topic(topics.dlq).wait_for(1)) == {"acme": [0]}
        wait_until(lambda: role.problems() == [])


def test_a_refused_record_holds_back_only_its_tenants_later_events_until_kafka_takes_it(
    database, database_url, kafka, kafka_servers, topics, read_topic, caplog
):
    def refused_tenants():
        return REGISTRY.get_sample_value("duecourse_relay_refused_tenants")

    def arrived():
        return first_copies(read_topic(topics.events).read_to_end())

    limit_record_size(kafka_servers, topics.events, 2000)
    for number in range(8):
        write(database, "acme", number, padding=random.Random(1).randbytes(5000).hex() if number == 2 else "")
        write(database, NEIGHBOUR, number)
        write(database, "other", number)
    others = {NEIGHBOUR: list(range(9)), "other": list(range(8))}
    with running_relay(database_url, kafka, topics) as role:
        wait_until(lambda: waiting(database) == 6 and refused_tenants() == 1)
        write(database, "acme", 8)
        write(database, NEIGHBOUR, 8)
        wait_until(lambda: waiting(database) == 7)
        assert arrived() == {"acme": [0, 1], **others}
        assert role.problems() == []
        (line,) = [record for record in caplog.records if record.levelname != "INFO"]
        assert line.tenant_id == "acme" and "too large" in line.error

        limit_record_size(kafka_servers, topics.events, 1_000_000)
        wait_until(lambda: waiting(database) == refused_tenants() == 0)
    assert arrived() == {"acme": list(range(9)), **others}


@pytest.mark.parametrize(("rows", "padding"), [(24_000, 0), (100, 250_000)], ids=["many rows", "large payloads"])
def test_a_tenants_backlog_does_not_go_ahead_of_the_rest_of_its_shard(
    database, database_url, kafka, kafka_servers, topics, read_topic, rows, padding
):
    topics = replace(topics, events=f"{topics.events}-one-partition")
    database.execute(
        """INSERT INTO outbox (shard, tenant_id, destination, body, created_at)
           SELECT %s, 'acme', 'events', json_build_object('tenant', 'acme', 'number', n, 'padding', repeat('x', %s)),
                  now() - interval '1 minute' FROM generate_series(1, %s) n""",
        (shard_of("acme"), padding, rows),
    )
    write(database, NEIGHBOUR, 0)
    create_topics(kafka_servers, [topics.events], partitions=1)
    with ExitStack() as cleanup, running_relay(database_url, kafka, topics):
        cleanup.callback(delete_topics, kafka_servers, [topics.events])
        wait_until(lambda: waiting(database) == 0)
        records = read_topic(topics.events).read_to_end()
    assert first_copies(records) == {"acme": list(range(1, rows + 1)), NEIGHBOUR: [0]}
    assert [record.key for record in records].index(NEIGHBOUR.encode()) < rows / 2


def test_the_relay_reconnects_when_postgres_ends_its_sessions(database, database_url, kafka, topics, read_topic):
    with running_relay(database_url, kafka, topics) as role:
        wait_until(lambda: role.problems() == [])
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        wait_until(lambda: reports(role, "cannot use Postgres"))
        write(database, "acme", 0)
        assert first_copies(read_topic(topics.events).wait_for(1)) == {"acme": [0]}
        wait_until(lambda: role.problems() == [])


def test_a_tenant_lands_on_the_partition_that_the_java_client_chooses(
    database, database_url, kafka, kafka_servers, topics, read_topic
):
    tenants = [f"tenant-{'x' * (number % 4)}{number}" for number in range(40)]
    for tenant in tenants:
        write(database, tenant, 0)
    with running_relay(database_url, kafka, topics):
        run_tool(
            "org.apache.kafka.tools.ConsoleProducer",
            *("--bootstrap-server", kafka_servers, "--topic", topics.platform, "--property", "parse.key=true"),
            stdin="".join(f"{tenant}\t{{}}\n" for tenant in tenants),
        )
        ours, javas = (
            {record.key: record.partition for record in read_topic(topic).wait_for(len(tenants))}
            for topic in (topics.events, topics.platform)
        )
    assert ours == javas
    assert set(ours.values()) == {0, 1, 2}
