"""The commands and the program of docs/delay-a-record.md, on real servers."""

import random
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime

from confluent_kafka import Producer

from tests.end_to_end.client import Client
from tests.localstack.test_manual import blocks, run
from tests.operations import operating
from tests.support.kafka import java_partition, new_topics
from tests.support.processes import TOKEN, environment

DELAY_S = 3
HEADERS = [("hop", b"\x00\xff"), ("hop", b""), ("unset", None), ("ü", b"text")]


def test_the_partitioner_of_these_tests_gives_the_hashes_that_kafka_publishes():
    published = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107, b"a-little-bit-long-string": -985981536}
    assert {key: java_partition(key, 2**31) for key in published} == {key: n % 2**31 for key, n in published.items()}


def test_a_record_is_delayed_and_comes_back_with_its_key_headers_and_bytes(
    serve, settings, kafka_servers, read_topic, tmp_path
):
    chance = random.Random(16)
    sent = [(chance.randbytes(size), chance.randbytes(1000)) for size in range(1, 9)]
    sent += [
        (None, b"no key"),
        (b"", b"empty key"),
        (b"empty", b""),
        (b"gone", None),
        (b"big", chance.randbytes(190_000)),
    ]
    url = serve("api,worker", settings).url
    Client(url).call("PUT", "acme", {})
    variables = {"DUECOURSE_URL": url, "DUECOURSE_TOKEN": TOKEN, "DUECOURSE_TENANT": "acme"}
    with new_topics(kafka_servers) as topics:
        later, orders = topics.platform, topics.events
        script = "".join(blocks("docs/delay-a-record.md")).replace("-topic orders", f"-topic {orders}")
        script = script.replace("2040-01-15T09:00Z", datetime.now(UTC).isoformat(timespec="seconds"))
        run(script.replace("--endpoint orders", f"--endpoint {orders}"), tmp_path, variables)
        reader = read_topic(orders)
        (by_hand,) = reader.wait_for(1)
        assert (by_hand.key, by_hand.value, by_hand.headers["type"]) == (b"customer-7", b'<order id="7"/>', b"reminder")

        producer, produced_at = Producer({"bootstrap.servers": kafka_servers}), int(time.time() * 1000) / 1000
        for key, value in sent:
            producer.produce(later, value, key, headers=HEADERS)
        assert producer.flush(30) == 0
        (program,) = operating.blocks("delay-a-record.md", "Delay every record of a topic", "python")
        env = environment(variables | {"DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": kafka_servers, "DELAY_S": str(DELAY_S)})
        with subprocess.Popen(
            [sys.executable, "-c", program.replace("orders-later", later)], env=env, stderr=subprocess.PIPE
        ) as delayer:
            try:
                reader.wait_for(2, timeout=60)
                assert time.time() >= produced_at + DELAY_S
                records = [record for record in reader.wait_for(1 + len(sent)) if record != by_hand]
                producer.produce(later, bytes(200_000))
                assert producer.flush(30) == 0
                assert b"payload" in delayer.communicate(timeout=30)[1].partition(b"was refused")[2]
            finally:
                delayer.kill()

    assert Counter((record.key, record.value) for record in records) == Counter(sent)
    for record in records:
        run_id = record.headers["duecourse-run-id"]
        assert record.header_list == [*HEADERS, ("duecourse-run-id", run_id), ("duecourse-tenant-id", b"acme")]
        assert Client(url).call("GET", f"acme/runs/{run_id.decode()}")["schedule_name"].startswith("later-")
        assert record.key is None or record.partition == java_partition(record.key)
