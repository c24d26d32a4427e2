import asyncio
import random
from contextlib import asynccontextmanager

from scheduler.localstack.ports import HOST, free_port
from scheduler.targets.queue_sender import QueueSender
from scheduler.targets.sender import SendResult
from schemas.kafka import KafkaConnection
from tests.support.kafka import create_topics, delete_topics, limit_record_size
from tests.support.waiting import eventually
from tests.targets.deliveries import BODY, delivery


@asynccontextmanager
async def queue_sender(servers):
    sender = QueueSender(KafkaConnection(servers))
    try:
        yield sender
    finally:
        await sender.close()


async def test_an_acknowledged_record_is_on_the_topic_under_the_tenants_key(kafka_servers, topics, read_topic):
    async with queue_sender(kafka_servers) as sender:
        receipts = await asyncio.gather(*(sender.send(delivery(topics.platform)) for _ in range(50)))
        records = read_topic(topics.platform).read_to_end()
    assert receipts == [SendResult("delivered")] * 50
    assert [(record.key, record.value) for record in records] == [(b"acme", BODY)] * 50


async def test_a_target_from_before_its_topic_was_the_one_for_commands_cannot_write_it(kafka_servers, topics):
    sender = QueueSender(KafkaConnection(kafka_servers), commands_topic=topics.platform)
    assert (await sender.send(delivery(topics.platform))).result == "rejected"


async def test_a_missing_topic_is_named_as_the_cause_and_is_used_once_someone_creates_it(kafka_servers, topics):
    missing = f"{topics.platform}-missing"
    async with queue_sender(kafka_servers) as sender:
        assert await sender.send(delivery(missing)) == SendResult("broker_error", error="the topic does not exist")
        assert (await sender.send(delivery(topics.platform))).result == "delivered"

        async def delivered():
            return (await sender.send(delivery(missing))).result == "delivered"

        create_topics(kafka_servers, [missing])
        try:
            await eventually(delivered)
        finally:
            delete_topics(kafka_servers, [missing])


async def test_a_record_that_can_never_fit_is_rejected(kafka_servers, topics):
    async with queue_sender(kafka_servers) as sender:
        receipt = await sender.send(delivery(topics.platform, body=b"x" * 2_000_000))
    assert receipt == SendResult("rejected", error="the record is larger than the topic allows")


async def test_a_refused_record_takes_no_other_record_of_its_batch_with_it(kafka_servers, topics, read_topic):
    limit_record_size(kafka_servers, topics.platform, 2000)
    bodies = [b"before", random.Random(1).randbytes(5000), b"after"]
    async with queue_sender(kafka_servers) as sender:
        receipts = await asyncio.gather(*(sender.send(delivery(topics.platform, body=body)) for body in bodies))
    assert [receipt.result for receipt in receipts] == ["delivered", "rejected", "delivered"]
    assert sorted(record.value for record in read_topic(topics.platform).read_to_end()) == [b"after", b"before"]


async def test_with_kafka_down_attempts_end_at_their_time_limit_and_the_queue_is_bounded():
    large = delivery("jobs", body=b"x" * 512 * 1024, timeout_s=0.2)
    async with queue_sender(f"{HOST}:{free_port()}") as sender:
        receipts = await asyncio.gather(*(sender.send(large) for _ in range(70)))
    assert [receipt.result for receipt in receipts] == ["timeout"] * 64 + ["broker_error"] * 6
