"""The product under measurement: real `duecourse serve` processes on one database, and a consumer of their events."""

import http.client
import json
import time
from contextlib import ExitStack, contextmanager

import psutil
import psycopg

from scheduler.localstack.ports import HOST
from schemas.placement import PARTITIONS as LEASES
from tests.benchmarks import costs
from tests.benchmarks.figures import Row, tally
from tests.benchmarks.listeners import PARTITIONS, Listener, consume
from tests.benchmarks.population import Armer
from tests.support.kafka import create_topics, delete_topics, unique_topics
from tests.support.processes import TOKEN, Serve, service_settings
from tests.support.waiting import wait_until

MEMORY_BOUND_MB = 250


class Stack:
    def __init__(self, bench, url, conn, topic, roles, consumer):
        self.url = url
        self.conn = conn
        self.roles = roles
        self.consumer = consumer
        self.armer = Armer(conn)
        self.never_drained = []  # tenants whose events are meant to stay in the outbox
        self._topic = topic
        self._api = http.client.HTTPConnection(HOST, roles["api"][0].port, timeout=120)
        self.processes = {name: [psutil.Process(each.pid) for each in serves] for name, serves in roles.items()}
        self.processes |= bench.server_processes | {"consumer": [psutil.Process(consumer.pid)]}

    def value(self, sql, *values):
        return self.conn.execute(sql, values or None).fetchone()[0]

    def request(self, method, path, body=None):
        """The answer's bytes. A body of bytes is sent as it is."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._api.request(method, path, data, {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"})
        response = self._api.getresponse()
        answer = response.read()
        assert response.status < 300, f"{method} {path} answered {response.status}: {answer[:500]}"
        return answer

    def counters(self):
        return costs.counters(self.conn, self.processes, self._topic)

    def drain(self, runs=0):
        """Until the outbox is empty, and the best-effort events of a burst of `runs` have had time to arrive."""
        waiting = "SELECT EXISTS (SELECT FROM outbox WHERE tenant_id <> ALL(%s::text[]))"
        wait_until(lambda: not self.value(waiting, self.never_drained), 300)
        time.sleep(0.3 + runs * 80e-6)

    def burst(self, members, notice_s):
        """Makes the members due at one instant. The costs include the workers' reading ahead, but not the arming."""
        armed = self.armer.arm(members, notice_s)
        before = self.counters()
        self.consumer.wait_for(members.count, armed.instant)
        self.drain(members.count)
        return self.figures_of(armed, self.consumer.take(), before, self.counters())

    def figures_of(self, armed, receipts, before, after):
        count = len(armed.firsts)
        spent = costs.per_run(before, after, count)
        return tally(receipts, armed.run_ids()) | {
            "notice_s": armed.notice_s,
            "pairs": armed.pairs,
            "events_per_run": self.consumer.extras["events"] / count,
            "costs": spent | {"Kafka events, uncompressed": self.consumer.extras["event_bytes"] / count},
        }

    def health_rows(self, bound_mb=MEMORY_BOUND_MB):
        """Peak memory by role since it started, and what the roles complained of."""
        rows = [
            Row(f"peak memory, {name}", max(costs.peak_rss_mb(s.pid) for s in serves), "MB", "under", bound_mb)
            for name, serves in self.roles.items()
        ]
        logs = "".join(serve.log() for serves in self.roles.values() for serve in serves)
        if complaints := logs.count('"level": "error"') + logs.count('"level": "warning"'):
            rows.append(Row("warnings and errors in the roles' logs", complaints))
        return rows


@contextmanager
def running(bench, url, workers=2, *, readers=0, commands_topic=None):
    with ExitStack() as cleanup:
        topics = unique_topics()
        cleanup.callback(delete_topics, bench.kafka, topics.names)
        create_topics(bench.kafka, [topics.events], PARTITIONS)
        create_topics(bench.kafka, [topics.dlq], 1)
        conn = cleanup.enter_context(psycopg.connect(url, autocommit=True))
        conn.execute("DELETE FROM installation_setting")  # Cases that share a database each have their own topics.
        settings = service_settings(url, bench.kafka, topics, egress_allow=f"{HOST}/32")
        if commands_topic:
            settings["DUECOURSE_COMMANDS_TOPIC"] = commands_topic
        roles = {
            name: [cleanup.enter_context(Serve(name, settings, bench.log_folder)).launch() for _ in range(count)]
            for name, count in {"worker": workers, "relay": 1, "api": 1, "commands": readers}.items()
            if count
        }
        consumer = cleanup.enter_context(Listener(consume, bench.kafka, topics.events))
        for serves in roles.values():
            for serve in serves:
                serve.wait_ready(timeout=180)
        shares = "SELECT count(*) FROM partition_lease WHERE expires_at > now() GROUP BY owner_id"
        wait_until(lambda: conn.execute(shares).fetchall() == [(LEASES // workers,)] * workers, what="even leases")
        yield Stack(bench, url, conn, topics.events, roles, consumer)
        # Stopped in good order, the workers leave no lease for the next case to wait out.
        for serves in roles.values():
            for serve in serves:
                serve.process.terminate()
        for serve in roles["worker"]:
            serve.process.wait(60)
