"""Many schedules due at one instant."""

import statistics

import psycopg

from tests.benchmarks import peers, population
from tests.benchmarks.figures import Outcome, Row, each_run_apart, median_row, median_run, soundness_row
from tests.benchmarks.million import SPREAD, five_million_database
from tests.benchmarks.plot import lateness_svg
from tests.benchmarks.population import Members
from tests.benchmarks.stack import MEMORY_BOUND_MB, running

WARM_UP = 2000
TIMES_PEER = {"PGQueuer": 1.2, "APScheduler": 10}


def burst_rows(runs, others=()):
    """`others` count only toward the runs that were missed or doubled."""
    return [
        median_row("lateness, median", (run["p50_ms"] for run in runs), "ms"),
        median_row("lateness, p99", (run["p99_ms"] for run in runs), "ms"),
        median_row("notice given", (run["notice_s"] for run in runs), "s"),
        soundness_row([*runs, *others]),
        median_row("events consumed for each run", (run["events_per_run"] for run in runs)),
        *cost_rows(runs),
    ]


def cost_rows(runs):
    return [
        median_row(f"a run's {name}", (run["costs"][name] for run in runs), "µs" if name.endswith("CPU") else "B")
        for name in runs[0]["costs"]
    ]


def warm_up(bench, stack, cohort):
    """A small burst that is not counted: it opens the connections and lets the broker's JVM compile."""
    stack.burst(Members(cohort, bench.scaled(WARM_UP), stride=3), 1.5)


def burst(bench):
    """10,000 due at once, with quotas and without, beside PGQueuer and APScheduler."""
    count = bench.scaled(10_000)
    ours, unlimited, theirs = [], [], {name: [] for name in peers.RUNNERS if bench.options.peers}
    with bench.empty_database() as (url, conn):
        population.store(conn, "burst", count)
        conn.execute("VACUUM ANALYZE")
        with running(bench, url) as stack:
            warm_up(bench, stack, "burst")
            for _ in range(bench.runs):
                for quotas, runs in (({}, unlimited), (population.QUOTAS, ours)):
                    population.set_quotas(conn, quotas)
                    runs.append(stack.burst(Members("burst", count), bench.notice_s(count)))
                for name, runs in theirs.items():
                    runs.append(peers.burst(bench, name, count))
            health = stack.health_rows()
    rate = median_row("Duecourse", (run["per_s"] for run in ours), "/s")
    without = median_row("Duecourse, without quotas", (run["per_s"] for run in unlimited), "/s")
    rows = [rate, without, Row("with quotas over without", rate.value / without.value * 100, "%", "at least", 95)]
    for name, runs in theirs.items():
        peer = median_row(name, (run["per_s"] for run in runs), "/s")
        rows += [peer, Row(f"Duecourse over {name}", rate.value / peer.value, "times", "at least", TIMES_PEER[name])]
    curves = {name: median_run(runs)["curve"] for name, runs in ({"Duecourse": ours} | theirs).items()}
    if theirs:
        (bench.options.out / "lateness.svg").write_text(lateness_svg(f"{count:,} schedules due at once", curves))
    note = f"{count:,} due, with {ours[0]['pairs']:,} expression and zone pairs."
    details = {"count": count, "per_s": rate.value, "curves": curves, "runs": ours, "peers": theirs}
    return Outcome([*rows, *burst_rows(ours, unlimited), *health], [note], details)


def _ninth(count, turn):
    """Schedules scattered among the stored ones, and other ones for three turns."""
    return Members(SPREAD, count, first=turn % 3 * 3, stride=9)


def million(bench):
    """100,000 due at once among 1,000,000 stored."""
    return _large_burst(bench, bench.million, _ninth, MEMORY_BOUND_MB)


def five_million(bench):
    """100,000 due at once among 5,000,000 stored."""
    with five_million_database(bench) as url:
        return _large_burst(bench, url, lambda count, turn: Members(SPREAD, count, first=turn % 49, stride=49), 300)


def _large_burst(bench, url, members_for, memory_bound_mb):
    count = bench.scaled(100_000)
    with running(bench, url) as stack:
        warm_up(bench, stack, SPREAD)
        runs = [stack.burst(members_for(count, turn), bench.notice_s(count)) for turn in range(bench.runs)]
        health = stack.health_rows(memory_bound_mb)
    rate = median_row("rate", (run["per_s"] for run in runs), "/s")
    rows, notes = [rate], [f"{count:,} due."]
    small = bench.results.cases.get("burst")
    if small and small["scale"] == bench.options.scale:
        rows.append(
            Row("share of the burst case's rate", rate.value / small["details"]["per_s"] * 100, "%", "at least", 80)
        )
        notes.append(f"The burst case's rate is the one measured at {small['at']}.")
    else:
        notes.append("Run the burst case too, at the same scale, for the share of its rate.")
    return Outcome([*rows, *burst_rows(runs), *health], notes, {"runs": runs})


@each_run_apart
def repeated(bench):
    """Ten bursts in a row among 1,000,000 stored, and two more beside an open transaction."""
    count = bench.scaled(min(bench.options.repeated, 100_000))
    notice_s = bench.notice_s(count)
    with running(bench, bench.million) as stack, psycopg.connect(bench.million) as bystander:
        warm_up(bench, stack, SPREAD)
        runs = [stack.burst(_ninth(count, turn), notice_s) for turn in range(10)]
        # Its snapshot keeps the dead rows of one burst from being vacuumed before the next.
        bystander.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        bystander.execute("SELECT pg_current_xact_id()")
        beside = [stack.burst(_ninth(count, turn), notice_s) for turn in range(2)]
        health = stack.health_rows()
    first, *later = rates = [run["per_s"] for run in runs]
    rows = [
        median_row("rate", rates, "/s"),
        Row("slowest later burst, as a share of the first", min(later) / first * 100, "%", "at least", 70),
        Row("median later burst, as a share of the first", statistics.median(later) / first * 100, "%"),
        Row(
            "beside the open transaction, as a share of the first",
            beside[-1]["per_s"] / first * 100,
            "%",
            "at least",
            70,
        ),
        median_row("notice given", (run["notice_s"] for run in runs), "s"),
        soundness_row([*runs, *beside]),
    ]
    note = f"{count:,} in each burst. The open transaction is measured at its second burst."
    return Outcome([*rows, *health], [note], {"runs": runs, "beside_open_transaction": beside})
