"""Lateness under a steady load, with no load, and after downtime."""

import time

from tests.benchmarks import costs, population, rules
from tests.benchmarks.bursts import cost_rows
from tests.benchmarks.figures import Outcome, Row, each_run_apart, growth, median_row, soundness_row, tally
from tests.benchmarks.population import Members
from tests.benchmarks.probes import Probes
from tests.benchmarks.stack import running

WEEK_S = 7 * 86_400
_LONE_S = 100  # a sample each second, so that the p99 is not simply the worst
_IDLE_S = 15
_QUEUE_TABLES = ("outbox", "open_run", "due_index_row")
_ACCOUNTED = """
    SELECT coalesce(sum(extract(epoch FROM coalesce(missed_through, scheduled_instant) - scheduled_instant) + 1), 0)
      FROM fire WHERE trigger_id = %s AND scheduled_instant <= to_timestamp(%s)"""


@each_run_apart
def steady(bench):
    """1,000 runs a second for ten minutes."""
    rate, seconds = bench.scaled(1000), max(4, round(bench.options.minutes * 60))
    members = Members("steady", rate * 60)
    with bench.empty_database() as (url, conn):
        population.store(conn, members.cohort, members.count)
        conn.execute("VACUUM ANALYZE")
        with running(bench, url) as stack:
            armed = stack.armer.arm(members, 3, rules.every_minute)
            before, samples, through = stack.counters(), [_sizes_mb(stack)], armed.instant + seconds - 1
            while (left_s := through + 0.6 - time.time()) > 0:
                # Late in a second, when that second's runs are out.
                time.sleep(min(left_s, 1 + (0.6 - time.time()) % 1))
                samples.append(_sizes_mb(stack))
            spent = costs.per_run(before, stack.counters(), rate * seconds)
            stack.consumer.wait_for(rate * (seconds + 2), time.time())
            receipts, health = stack.consumer.take(), stack.health_rows()
    figures = tally([receipt for receipt in receipts if receipt.instant <= through], armed.run_ids(60, through))
    rows = [
        Row("lateness, p99", figures["p99_ms"], "ms", "under", 75),
        Row("lateness, median", figures["p50_ms"], "ms"),
        Row("lateness, worst", figures["max_ms"], "ms"),
        soundness_row([figures]),
    ]
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    for name, sizes in series.items():
        bound = 1.1 if name.endswith("memory") else 1.5  # a table swells and shrinks between vacuums
        rows.append(Row(f"growth of {name} (largest {max(sizes):.0f} MB)", growth(sizes), "times", "under", bound))
    notes = [
        f"{rate:,} due at each second for {seconds} s, from {members.count:,} per-minute schedules.",
        "Growth is the median of the last quarter over that of the second.",
    ]
    return Outcome([*rows, *cost_rows([{"costs": spent}]), *health], notes, {"figures": figures, "sizes_mb": series})


def _sizes_mb(stack):
    memory = {f"{role} memory": max(each.memory_info().rss for each in stack.processes[role]) for role in stack.roles}
    tables = {name: stack.value("SELECT pg_total_relation_size(%s)", name) for name in _QUEUE_TABLES}
    return {name: size / costs.MB for name, size in (memory | tables).items()}


@each_run_apart
def lone(bench):
    """A lone schedule among a million stored, and the CPU used when nothing is due."""
    with running(bench, bench.million) as stack:
        probes = Probes(stack, {"lone": ["lone"]})
        began = time.time()
        time.sleep(bench.scaled(_LONE_S))
        window = (began, time.time())
        probes.finish()
        figures = probes.figures(stack.consumer.take(), [window])["lone"]
        before = stack.counters()
        time.sleep(_IDLE_S)
        after, health = stack.counters(), stack.health_rows()
    idle = {name: (after[name] - before[name]) / _IDLE_S * 100 for name in before if name.endswith("CPU")}
    del idle["consumer CPU"]
    rows = [
        Row("lateness, p99", figures["p99_ms"], "ms", "under", 50),
        Row("lateness, median", figures["p50_ms"], "ms"),
        Row("lateness, worst", figures["max_ms"], "ms"),
        soundness_row([figures]),
        Row("idle CPU of all four processes", sum(idle[f"{role} CPU"] for role in stack.roles), "%", "under", 3),
        *(Row(f"idle {name}", share, "%") for name, share in idle.items()),
    ]
    return Outcome([*rows, *health], [f"A run has {figures['received']} samples."])


def downtime(bench):
    """A per-second schedule that is a week behind."""
    settled_s, unaccounted = [], 0
    caught_up = "SELECT next_instant > to_timestamp(%s) FROM due_index_row WHERE trigger_id = %s"
    with bench.empty_database() as (url, conn), running(bench, url) as stack:
        for run in range(bench.runs):
            members, first = Members(f"behind-{run}", 1), int(time.time()) - WEEK_S
            since = rules.moment(first - 0.5)
            population.store(conn, members.cohort, 1, since=since)
            ((trigger, _),) = population.edit(conn, members, rules.every_second(first), since)
            began = time.time()
            while not stack.value(caught_up, int(began), trigger):
                assert time.time() < began + 120, "it did not catch up in two minutes"
                time.sleep(0.005)
            settled_s.append(time.time() - began)
            unaccounted += abs(int(began) - first + 1 - int(stack.value(_ACCOUNTED, trigger, int(began))))
            stack.armer.disarm(members)
        health = stack.health_rows()
    rows = [
        median_row("time to settle the week", (seconds * 1000 for seconds in settled_s), "ms", "under", 1000),
        Row("instants without exactly one record", unaccounted, "", "exactly", 0),
    ]
    return Outcome([*rows, *health], ["From the commit that puts it behind until its due row is in the future."])
