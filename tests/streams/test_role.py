"""The role on real Kafka and Postgres. These also hold each place where we reach into faust."""

import asyncio
import logging
import os
import subprocess
import sys

import psycopg
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from prometheus_client import REGISTRY

from schemas.errors import Conflict
from streams.replay import rewind
from tests.streams.rig import Rig, event, faust_threads
from tests.support.kafka import create_topics, delete_topics, unique_topics
from tests.support.processes import run_duecourse
from tests.support.waiting import eventually


async def test_bad_records_are_kept_once_and_every_compression_is_read(rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROKER_URL", "not a url")
    monkeypatch.setenv("APP_VERSION", "7")
    bad = [b"{nope", b"\xff\xfe", None, event("suspended", reason="a\0b"), event("entitlements", entitlement_version=1)]
    rig.publish(*bad, {"type": "room.closed"}, event("suspended", "next"), partition=0)
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        rig.publish(event("suspended", codec, reason="x" * 2000), producer=rig.producer({"compression.type": codec}))

    async with rig.running():
        await rig.caught_up()
        assert [thread.daemon for thread in faust_threads()] == [True, True]
        fetchers = [thread.service._consumer._fetcher for thread in faust_threads()]
        assert {(fetcher._prefetch_backoff, fetcher._fetcher_timeout) for fetcher in fetchers} == {(15, 2)}

    assert rig.statuses() == dict.fromkeys(["next", *codecs], "suspended")
    assert [row["offset"] for row in rig.query('SELECT "offset" FROM rejected_event ORDER BY 1')] == [0, 1, 2, 3, 4]
    rejected = "duecourse_platform_events_rejected_total"
    assert [REGISTRY.get_sample_value(rejected, {"group": group}) for group in rig.groups] == [4, 1]
    assert [sum(rig.committed(group).values()) for group in rig.groups] == [11, 11]
    assert not [name for name in rig.admin.list_topics(timeout=30).topics if rig.prefix in name]
    assert list(tmp_path.iterdir()) == []
    await eventually(lambda: not faust_threads())


async def test_aborted_records_never_apply_and_an_open_transaction_holds_progress_back(rig):
    producer = rig.producer({"transactional.id": rig.prefix})
    producer.init_transactions(60)
    for number in range(6):
        producer.begin_transaction()
        rig.publish(event("suspended", f"t{number}"), partition=0, producer=producer)
        (producer.abort_transaction if number % 2 else producer.commit_transaction)(30)
    producer.begin_transaction()
    rig.publish(event("suspended", "undecided"), partition=0, producer=producer)
    rig.publish(event("suspended", "behind"), partition=0)
    published = rig.now()

    async with rig.running():
        await eventually(lambda: rig.count("projection_progress WHERE lag = 2") == 2)
        assert not rig.is_current_at(published)
        producer.abort_transaction(30)
        await rig.caught_up()

    assert set(rig.statuses()) == {"t0", "t2", "t4", "behind"}
    assert [rig.committed(group) for group in rig.groups] == [{0: 15, 1: 0, 2: 0}] * 2


async def test_a_missing_topic_is_a_problem_until_it_is_made_and_one_made_again_is_read_afresh(
    database_url, kafka_servers
):
    rig = Rig(database_url, kafka_servers, unique_topics().platform)
    async with rig.running(ready=False) as role:
        await eventually(lambda: f"the topic {rig.topic} does not exist" in str(role.problems()))
        assert rig.count("projection_progress WHERE current_at IS NULL") == 2
        for tenant in ("first", "second"):
            create_topics(kafka_servers, [rig.topic])
            try:
                rig.publish(event("suspended", tenant), partition=0, producer=rig.producer())
                await eventually(lambda: tenant in rig.statuses() and not role.problems())  # noqa: B023
            finally:
                delete_topics(kafka_servers, [rig.topic])


async def test_records_that_expire_unread_raise_an_alarm_once(rig, caplog):
    async with rig.running():
        with psycopg.connect(rig.database_url) as blocker:
            blocker.execute("LOCK tenant_status IN EXCLUSIVE MODE")
            # More batches than faust buffers, so that retention overtakes the consumer itself.
            for number in range(12):
                rig.publish(event("suspended", f"t{number}"), partition=0)
                await eventually(lambda: rig.committed(rig.groups[1])[0] > number)  # noqa: B023
            for deleted in rig.admin.delete_records([TopicPartition(rig.topic, 0, 12)]).values():
                deleted.result(30)
            rig.publish(event("suspended", "after"), partition=0)
        await rig.caught_up()

    expired = [row["expired_records"] for row in rig.query("TABLE projection_progress ORDER BY consumer_group DESC")]
    assert "after" in rig.statuses()
    assert expired[0] > 0
    assert expired == [13 - len(rig.statuses()), 0]
    assert REGISTRY.get_sample_value("duecourse_projection_expired_records", {"group": rig.groups[0]}) == expired[0]
    alarms = [each for each in caplog.records if "expired before they were read" in each.message]
    assert [alarm.levelno for alarm in alarms] == [logging.ERROR]


async def test_a_fresh_database_behind_an_expired_start_raises_an_alarm_until_it_is_acknowledged(rig):
    rig.publish(event("suspended", "forgotten"), event("suspended", "known"), partition=0)
    for deleted in rig.admin.delete_records([TopicPartition(rig.topic, 0, 1)]).values():
        deleted.result(30)

    def alarms():
        name = "duecourse_projection_expired_records"
        return [REGISTRY.get_sample_value(name, {"group": group}) for group in rig.groups]

    async with rig.running():
        await rig.caught_up()
        assert (rig.statuses(), alarms()) == ({"known": "suspended"}, [1, 1])
        settings = {"DUECOURSE_DATABASE_URL": rig.database_url}
        result = await asyncio.to_thread(run_duecourse, "platform", "acknowledge", settings=settings)
        assert result.stdout == "Acknowledged 1 expired platform events.\n", result.stderr
        await eventually(lambda: alarms() == [0, 0])


async def test_a_database_that_loses_applied_events_is_noticed_without_a_further_event(rig, caplog):
    rig.publish(event("suspended"), partition=0)
    async with rig.running():
        await rig.caught_up()
        rig.query("WITH lost AS (DELETE FROM tenant_status) UPDATE projection_position SET next_offset = 0")
        await eventually(lambda: rig.statuses() == {"acme": "suspended"}, timeout=60)
    assert "the database has lost events that were applied" in caplog.text
    assert "records have waited" not in caplog.text


async def test_a_restored_database_catches_up_unaided_and_a_rewind_reads_everything_again(rig):
    # So many that the group cannot be joined again in time if each of them waits for an idle fetch.
    rig.admin.create_partitions([NewPartitions(rig.topic, 24)])[rig.topic].result(30)
    rig.publish(event("suspended", "old"), event("suspended", "new"), partition=1)
    async with rig.running():
        await eventually(lambda: len(rig.statuses()) == 2)
        with pytest.raises(Conflict, match="streams is still running"):
            await asyncio.to_thread(rewind, rig.kafka, rig.topic, rig.prefix)
        rig.query(
            "WITH lost AS (DELETE FROM tenant_status WHERE tenant_id = 'new') "
            "UPDATE projection_position SET next_offset = 1 WHERE partition = 1"
        )
        rig.publish(event("suspended", "newest"), partition=1)
        await eventually(lambda: len(rig.statuses()) == 3)

    rig.query("DELETE FROM tenant_status")
    assert await asyncio.to_thread(rewind, rig.kafka, rig.topic, rig.prefix) == 3
    async with rig.running(ready=False):
        await rig.caught_up()
        assert set(rig.statuses()) == {"old", "new", "newest"}


def test_faust_takes_nothing_from_our_command_line_or_environment():
    script = (
        "import os, sys, streams.agents, faust.app;"
        "print(sys.argv[1:], os.environ['F_LOOP'], 'FAUST_LOOP' in os.environ)"
    )
    hostile = {"F_LOOP": "gevent", "FAUST_WEB_PORT": "tcp://service:80"}
    done = subprocess.run(
        [sys.executable, "-c", script, "-L", "x", "--datadir"], env=os.environ | hostile, capture_output=True, text=True
    )
    assert done.stdout == "['-L', 'x', '--datadir'] gevent False\n", done.stderr
