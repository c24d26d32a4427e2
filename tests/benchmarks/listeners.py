"""The far ends, each a process of its own: a Kafka consumer and a webhook receiver.

They share the cores with what they measure, so during a burst they only cut out the run id and note the time.
"""

import asyncio
import multiprocessing
import os
import time

import uvloop
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from scheduler.localstack.ports import HOST
from tests.benchmarks.figures import Receipt

PARTITIONS = 12
HANGING_PATH = "/hang"
_SAMPLE_EVERY = 50
_ANSWER = b"HTTP/1.1 204 No Content\r\n\r\n"
_ID_FROM = len(b'{"id":"')


class Listener:
    """`listen(pipe, count, …)` first sends its address, and then answers each request with all that it has noted."""

    def __init__(self, listen, *arguments):
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._count = context.RawValue("q", 0)
        self._process = context.Process(target=listen, args=(far_end, self._count, *arguments), daemon=True)
        self._process.start()
        far_end.close()
        self.address = self._pipe.recv()
        self.extras = {}

    @property
    def pid(self):
        return self._process.pid

    @property
    def count(self):
        """The receipts since the last `take`."""
        return self._count.value

    def wait_for(self, count, since, patience_s=30):
        """Gives up once nothing has arrived for `patience_s`, counted from the instant `since` at the earliest."""
        seen, seen_at = self.count, max(since, time.time())
        while self.count < count and time.time() < seen_at + patience_s:
            time.sleep(0.05)
            if self.count != seen:
                seen, seen_at = self.count, max(since, time.time())

    def wait_until_quiet(self):
        seen = None
        while seen != (seen := self.count):
            time.sleep(0.2)

    def take(self):
        self._pipe.send("take")
        batches, self.extras = self._pipe.recv()
        return [Receipt(run_id.decode(), at) for at, run_ids in batches for run_id in run_ids]

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self._process.kill()
        self._process.join()


def consume(pipe, count, servers, topic):
    """Reads every event, as a real consumer must, and notes each `schedule.triggered`."""
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": topic,
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 500,
            "fetch.queue.backoff.ms": 5,
            "log_level": 0,
        }
    )
    consumer.list_topics(topic, timeout=30)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITIONS)])
    pipe.send(topic)
    batches, events, size = [], 0, 0
    while True:
        if (first := consumer.poll(0.05)) is not None:
            messages = [first, *consumer.consume(2000, 0)]
            at = time.time()
            values = [message.value() for message in messages if not message.error()]
            run_ids = [value[_ID_FROM:end] for value in values if (end := value.find(b"-triggered-", 50, 72)) > 0]
            batches.append((at, run_ids))
            events += len(values)
            size += sum(map(len, values))
            count.value += len(run_ids)
        if pipe.poll():
            pipe.recv()
            count.value = 0
            pipe.send((batches, {"events": events, "event_bytes": size}))
            batches, events, size = [], 0, 0


def receive(pipe, count):
    """Answers 204 to everything but `HANGING_PATH`, and keeps some whole requests for checking their signatures."""
    batches, samples, hung = [], [], []
    hanging = f"POST {HANGING_PATH} ".encode()

    class Endpoint(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.buffer = transport, b""

        def data_received(self, data):
            self.buffer += data
            head, found, body = self.buffer.partition(b"\r\n\r\n")
            lowered = head.lower()
            if not found or len(body) < int(_header(lowered, b"content-length:")):
                return
            self.buffer = b""
            if head.startswith(hanging):
                hung.append(time.time())
                return
            self.transport.write(_ANSWER)
            if count.value % _SAMPLE_EVERY == 0:
                samples.append((head, body))
            batches.append((time.time(), [_header(lowered, b"webhook-id:")]))
            count.value += 1

    def hand_over():
        pipe.recv()
        count.value = 0
        pipe.send((batches, {"samples": samples, "hung": len(hung)}))
        for noted in (batches, samples, hung):
            noted.clear()

    async def serve():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(Endpoint, HOST, 0, backlog=4096)
        loop.add_reader(pipe.fileno(), hand_over)
        os.set_blocking(pipe.fileno(), True)  # uvloop turned that off, and a large answer would be cut short
        pipe.send(f"http://{HOST}:{server.sockets[0].getsockname()[1]}")
        await server.serve_forever()

    uvloop.run(serve())


def _header(head, name):
    return head.partition(name)[2].partition(b"\r\n")[0].strip()
