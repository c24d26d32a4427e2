"""Each command takes effect once, whatever happens to the reader, the group, the topic or the database."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg
from confluent_kafka.admin import AdminClient, NewPartitions

from scheduler.commands import backlog
from schemas.errors import DuecourseError
from schemas.placement import partition_of
from tests.support.commands import command
from tests.support.costly import rule_behind_exdates
from tests.support.kafka import create_topics, delete_topics
from tests.support.processes import service_settings
from tests.support.waiting import wait_until


async def through_failures(rig, condition):
    """Steps the loops as their runner would."""
    async with asyncio.timeout(30):
        while not await condition():
            for loop in (rig.watcher, rig.reader):
                with suppress(DuecourseError, psycopg.OperationalError):
                    await loop.run_once()


async def count_of(rig, action):
    return sum(line.startswith(action) for line in await rig.audit())


async def test_a_new_consumer_group_repeats_nothing_even_after_the_ids_have_expired(rig, world):
    await rig.read(rig.command("put", cron="0 0 1 1 *"), rig.command("run"), rig.command("pause", "missing"))
    world.move(days=2)
    await rig.start()
    await rig.read(rig.command("pause"))
    assert await rig.audit() == ["create job", "run.start job", "pause job"]
    assert len(await rig.rejected()) == 1


async def test_old_commands_copied_into_a_recreated_topic_fire_nothing_twice(rig, world):
    commands = [
        rig.command("put", "gone", after="PT5S", delete_when_done=True),
        rig.command("put", "kept", after="PT5S"),
        *(rig.command("put", "moved", after=each, delete_when_done=True) for each in ("PT5S", "PT9S")),
        *(rig.command("put", "hurried", after=each, delete_when_done=True) for each in ("PT9S", "PT5S")),
        rig.command("put", "cancelled", after="PT5S"),
        rig.command("delete", "cancelled"),
    ]
    await rig.read(*commands)
    world.move(30)
    await rig.read()
    await world.settle()
    fired = await world.data("triggered")
    assert len(fired) == 4

    world.move(days=2)
    delete_topics(rig.topic.servers, [rig.topic.name])
    create_topics(rig.topic.servers, [rig.topic.name])
    rig.topic.producer = rig.topic.new_producer()
    rig.topic.send(rig.command("put", "first", after="P1D"), *commands, rig.command("put", "last", after="P1D"))
    await through_failures(rig, lambda: count_of(rig, "create last"))
    await rig.read()
    await world.settle()
    assert await count_of(rig, "create first") == 1
    assert await world.data("triggered") == fired
    assert await world.faults() == []


async def test_an_added_partition_is_read_from_its_start(rig):
    await rig.read()
    admin = AdminClient({"bootstrap.servers": rig.topic.servers})
    admin.create_partitions([NewPartitions(rig.topic.name, 4)])[rig.topic.name].result()
    wait_until(lambda: len(rig.topic.producer.list_topics(rig.topic.name).topics[rig.topic.name].partitions) == 4)
    rig.topic.send(rig.command("put", after="P1D"), partition=3)
    await through_failures(rig, rig.audit)
    assert await rig.audit() == ["create job"]


async def test_a_reader_that_was_replaced_cannot_commit_what_it_fetches(rig, world):
    await rig.read(rig.command("put", cron="0 0 1 1 *"))
    former = rig.reader
    await rig.start()
    await rig.read(rig.command("run"))
    world.move(days=2)  # so that the id does not protect it
    async with asyncio.timeout(30):
        while not former.assignment.fenced:
            await former.run_once()
    assert await count_of(rig, "run.start") == 1


async def test_aborted_records_are_not_applied_and_leave_no_lag(rig):
    producer = rig.topic.new_producer(**{"transactional.id": rig.topic.name})
    producer.init_transactions(30)
    for name, end in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(rig.topic.name, json.dumps(rig.command("put", name, after="P1D")), "acme", 0)
        producer.flush()
        end(30)
    await rig.until(lambda: rig.world.sql("SELECT 1 FROM command_position WHERE next_offset = 4 AND lag = 0"))
    assert await rig.audit() == ["create committed"]


async def test_a_lost_database_connection_is_retried_and_rejects_nothing(rig, world):
    await rig.read()
    await world.sql("CREATE SEQUENCE tries")
    await world.sql(
        """CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('tries') <= 3 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END IF;
             RETURN NULL; END $$;
           CREATE TRIGGER die AFTER INSERT ON trigger_version EXECUTE FUNCTION die()"""
    )
    rig.topic.send(rig.command("put", after="P1D"), rig.command("run"))
    await through_failures(rig, lambda: count_of(rig, "run.start"))
    assert (await rig.audit(), await rig.rejected()) == (["create job", "run.start job"], [])


async def test_a_locked_tenant_delays_no_other_and_keeps_its_order_through_a_restart(rig, world, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_QUEUED", 5)
    await world.set_tenant("other")
    names = [f"job-{number}" for number in range(23)]
    async with world.change():
        mixed = (rig.command("put", name, tenant, after="P1D") for name in names for tenant in ("acme", "other"))
        rig.topic.send(*mixed, partition=0)
        await rig.until(lambda: world.sql("SELECT 1 FROM trigger WHERE tenant_id = 'other' AND name = 'job-22'"))
        assert await rig.audit() == []
    world.move(days=2)  # so that the ids do not protect the other tenant's
    await rig.start()
    await rig.read(rig.command("pause", "job-0", "other"), partition=0)
    assert await rig.audit() == [f"create {name}" for name in names]
    assert await rig.audit("other") == [*(f"create {name}" for name in names), "pause job-0"]
    assert await world.sql("SELECT 1 FROM command_position WHERE waiting <> '{}'") == []


async def test_a_timer_waits_for_its_own_tenants_locked_out_cancellation(rig, world):
    await rig.read(rig.command("put", after="PT5S"), partition=0)
    async with world.change():
        rig.topic.send(rig.command("delete"), partition=1)
        await rig.until(lambda: world.sql("SELECT 1 FROM command_position WHERE waiting ? 'acme'"))
        world.move(30)
        await rig.step()
        await world.settle(["tick"])
        assert await world.story() == []
    await rig.read()
    await world.settle()
    assert await world.story() == ["09:00:06 cancelled deleted"]


async def test_costly_rules_are_applied_apart_from_the_other_tenants(rig, world):
    await world.set_tenant("other")
    rules = [rule_behind_exdates(world.now.date() - timedelta(days=1), n) for n in range(2)]
    costly = [rig.command("put", f"costly-{n}", recurrence={"rrule": rule}) for n, rule in enumerate(rules)]
    rig.topic.send(*costly, rig.command("put", tenant="other", after="P1D"), partition=0)
    await rig.until(lambda: rig.audit("other"), turns=False)
    assert await rig.audit() == []
    await rig.read()
    assert await rig.audit() == ["create costly-0", "create costly-1"]


def test_killing_the_reader_in_mid_batch_loses_and_repeats_nothing(database_url, kafka_servers, topics, topic, serve):
    settings = service_settings(database_url, kafka_servers, topics, commands_topic=topic.name)
    soon = (datetime.now(UTC) - timedelta(seconds=5)).isoformat()
    with psycopg.connect(database_url, autocommit=True) as conn, psycopg.connect(database_url) as blocker:

        def count(sql):
            return conn.execute(f"SELECT count(*) FROM {sql}").fetchone()[0]

        conn.execute("INSERT INTO tenant (tenant_id, partition_id) VALUES ('acme', %s)", [partition_of("acme")])
        # The second batch stops just before its commit, with all else written.
        conn.execute(
            """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN
                 IF (SELECT count(*) FROM trigger) > 1000 THEN PERFORM pg_advisory_xact_lock(1); END IF;
                 RETURN NULL; END $$;
               CREATE TRIGGER stall AFTER UPDATE OF next_offset ON command_position EXECUTE FUNCTION stall()"""
        )
        blocker.execute("SELECT pg_advisory_xact_lock(1)")
        puts = [command("put", name=f"timer-{n}", recurrence={"at": soon}) for n in range(1500)]
        topic.send(*puts, *(command("delete", name=f"timer-{n}") for n in range(0, 1500, 2)))
        process = serve("worker,commands", settings, wait=False)
        wait_until(lambda: count("pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"), 60)
        process.kill()
        blocker.rollback()
        assert 0 < count("trigger") <= 1000
        conn.execute("UPDATE partition_lease SET expires_at = 'epoch'; DELETE FROM worker")
        conn.execute("DELETE FROM installation_setting WHERE name = 'group_prefix'")
        serve("worker,commands", settings | {"DUECOURSE_GROUP_PREFIX": "reset"})
        wait_until(lambda: count("fire") == 1500, 60)
        assert (
            count("fire JOIN trigger t USING (trigger_id) WHERE fire.state = 'succeeded' AND t.state = 'live'") == 750
        )
        assert count("fire WHERE state = 'succeeded'") == 750
        assert count("audit_entry WHERE actor = 'commands'") == 2250
