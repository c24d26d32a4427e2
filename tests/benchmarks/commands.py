"""Timers that are set, pushed back and cancelled over Kafka, while others fire."""

import math
import random
import time
from datetime import timedelta
from threading import Thread

from schemas.times import format_instant, format_time
from tests.benchmarks import costs, population, rules
from tests.benchmarks.figures import Outcome, Row, growth, soundness_row, tally
from tests.benchmarks.listeners import PARTITIONS
from tests.benchmarks.million import bulk_load
from tests.benchmarks.population import TENANTS
from tests.benchmarks.stack import running
from tests.support.commands import command_topic
from tests.support.waiting import wait_until

COHORT = "timer"
# Of every 40 commands. As many timers are set as fire or are cancelled, so the number pending stays the same.
MIX = {"soon": 5, "set": 11, "push": 13, "cancel": 11}
SOON_S = 10
_STEPS_PER_S = 10
_ENVELOPE = '{"id":"%s","type":"schedule.%s","tenant_id":"%s","occurred_at":"%s","data":{"name":"%s"%s}}'
_DEFINITION = ',"recurrence":{%s},"delete_when_done":true,"payload":%s'
_APPLIED = "SELECT coalesce(sum(next_offset), 0)::bigint FROM command_position"
_SOON = """SELECT 'run_' || replace(trigger_id::text, '-', '')
                  || lpad(to_hex(extract(epoch FROM (recurrence ->> 'at')::timestamptz)::bigint), 9, '0') || '0'
             FROM trigger_version WHERE starts_with(name, 'soon-')"""


def _within_a_fortnight(now):
    start = now.replace(microsecond=0) + timedelta(days=1)
    return [rules.Rule(None, "UTC", start + timedelta(seconds=11 * n), 0) for n in range(100_003)]


class Load(Thread):
    """Sends the mix at an even rate. It pushes back and cancels stored timers from all over the table."""

    def __init__(self, topic, rate, seconds, stored):
        super().__init__(daemon=True)
        self._topic, self._rate, self._seconds = topic, rate, seconds
        self._random = random.Random(1)
        self._uncancelled = list(range(stored))
        self._random.shuffle(self._uncancelled)
        self._kinds = [kind for kind, count in MIX.items() for _ in range(count)]
        self._random.shuffle(self._kinds)
        self._payloads = [population.payload().decode() for _ in range(20_000)]
        self.sent = self.soon = 0

    def run(self):
        producer = self._topic.new_producer(**{"linger.ms": 20, "compression.type": "lz4"})
        began = time.time()
        while self.sent < self._rate * self._seconds:
            time.sleep(1 / _STEPS_PER_S)
            now = time.time()
            times = format_time(rules.moment(now)), format_instant(rules.moment(math.ceil(now) + SOON_S))
            while self.sent < self._rate * min(now - began, self._seconds):
                tenant, value = self._next(*times)
                producer.produce(self._topic.name, value, tenant)
                self.sent += 1
            producer.poll(0)
        producer.flush()

    def _next(self, occurred_at, soon):
        kind = self._kinds[self.sent % len(self._kinds)]
        if kind in ("push", "cancel"):
            number = self._uncancelled.pop() if kind == "cancel" else self._random.choice(self._uncancelled)
            tenant, name = TENANTS[number % len(TENANTS)], f"{COHORT}-{number}"
        else:
            tenant, name = self._random.choice(TENANTS), f"{kind}-{self.sent}"
        self.soon += kind == "soon"
        when = f'"at":"{soon}"' if kind == "soon" else '"in":"P14D"'
        definition = "" if kind == "cancel" else _DEFINITION % (when, self._random.choice(self._payloads))
        verb = "delete" if kind == "cancel" else "put"
        return tenant, _ENVELOPE % (f"command-{self.sent}", verb, tenant, occurred_at, name, definition)


def commands(bench):
    """4,000 commands a second over 1,000 tenants, with 2,000,000 timers pending and 500 a second firing."""
    rate, stored = bench.scaled(4000), bench.scaled(2_000_000)
    seconds = max(4, round(bench.options.minutes * 60))
    with bench.empty_database() as (url, conn), command_topic(bench.kafka, PARTITIONS) as topic:
        with bulk_load(conn):
            population.store(conn, COHORT, stored, rules_for=_within_a_fortnight, commanded=True)
        with running(bench, url, workers=1, readers=1, commands_topic=topic.name) as stack:
            load = Load(topic, rate, seconds, stored)
            load_began = time.process_time()
            before, began, samples = stack.counters(), time.time(), []
            load.start()
            while load.is_alive():
                load.join(1)
                memory = {
                    f"{role} memory": stack.processes[role][0].memory_info().rss / costs.MB for role in stack.roles
                }
                samples.append(memory | {"lag": load.sent - stack.value(_APPLIED)})
            wait_until(lambda: stack.value(_APPLIED) == load.sent, 10 * seconds + 60, what="the reader to catch up")
            took_s, spent = time.time() - began, costs.per_run(before, stack.counters(), load.sent)
            spent["load CPU"] = (time.process_time() - load_began) * 1e6 / load.sent
            spent["all CPU"] = sum(cost for name, cost in spent.items() if name.endswith("CPU"))
            stack.consumer.wait_for(load.soon, time.time() + SOON_S)
            stack.drain()
            receipts, health = stack.consumer.take(), stack.health_rows()
            expected = {run_id for (run_id,) in conn.execute(_SOON)}
            lost = load.soon - len(expected) + stack.value("SELECT count(*) FROM rejected_command")
    figures = tally(receipts, expected)
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    lags = series.pop("lag")
    rows = [
        Row("commands applied", load.sent / max(seconds, took_s - 1), "/s", "at least", 4000),
        Row("largest lag", max(lags), "commands"),
        Row("lateness, p99", figures["p99_ms"], "ms", "under", 1000),
        Row("lateness, median", figures["p50_ms"], "ms"),
        Row("lateness, worst", figures["max_ms"], "ms"),
        soundness_row([figures]),
        Row("commands rejected or lost", lost, "", "exactly", 0),
        *(
            Row(f"growth of {name} (largest {max(sizes):.0f} MB)", growth(sizes), "times", "under", 1.1)
            for name, sizes in series.items()
        ),
        *(Row(f"{name}, for each command", cost, "µs") for name, cost in spent.items() if name.endswith("CPU")),
        Row("WAL, for each command", spent["WAL"], "bytes"),
    ]
    notes = [
        f"{rate:,} commands a second for {seconds} s, with {stored:,} timers pending; {load.soon:,} fired.",
        "The rate counts the time until the last command was applied, less one second.",
    ]
    return Outcome([*rows, *health], notes, {"figures": figures, "sizes_mb": series, "lags": lags})
