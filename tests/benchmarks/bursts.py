"""Many schedules due at one instant."""

from tests.benchmarks import peers, population
from tests.benchmarks.figures import Outcome, Row, median_row, median_run, soundness_row
from tests.benchmarks.population import Members
from tests.benchmarks.stack import running

WARM_UP = 2000


def burst_rows(runs):
    return [
        median_row("lateness, median", (run["p50_ms"] for run in runs), "ms"),
        median_row("lateness, p99", (run["p99_ms"] for run in runs), "ms"),
        median_row("notice given", (run["notice_s"] for run in runs), "s"),
        soundness_row(runs),
        median_row("events consumed for each run", (run["events_per_run"] for run in runs)),
        *cost_rows(runs),
    ]


def cost_rows(runs):
    return [
        median_row(f"a run's {name}", (run["costs"][name] for run in runs), "µs" if name.endswith("CPU") else "B")
        for name in runs[0]["costs"]
    ]


def warm_up(bench, stack):
    """A small burst that is not counted: it opens the connections and lets the broker's JVM compile."""
    members = Members("warm-up", bench.scaled(WARM_UP))
    stack.burst(members, 1.5)


def burst(bench):
    """10,000 due at once, beside APScheduler."""
    count = bench.scaled(10_000)
    ours, theirs = [], []
    with bench.empty_database() as (url, conn):
        population.store(conn, "burst", count)
        population.store(conn, "warm-up", bench.scaled(WARM_UP))
        conn.execute("VACUUM ANALYZE")
        with running(bench, url) as stack:
            warm_up(bench, stack)
            for _ in range(bench.runs):
                ours.append(stack.burst(Members("burst", count), bench.notice_s(count)))
                if bench.options.peers:
                    theirs.append(peers.apscheduler(bench, count))
            health = stack.health_rows()
    rate = median_row("Duecourse", (run["per_s"] for run in ours), "/s")
    rows, curves = [rate], {"Duecourse": median_run(ours)["curve"]}
    if theirs:
        peer = median_row("APScheduler", (run["per_s"] for run in theirs), "/s")
        rows += [peer, Row("Duecourse over APScheduler", rate.value / peer.value, "times", "at least", 10)]
        curves["APScheduler"] = median_run(theirs)["curve"]
        for name, figures in peers.optional_peers(bench, count).items():
            rows.append(Row(f"{name}, one run", figures["per_s"], "/s"))
            curves[name] = figures["curve"]
    note = f"{count:,} due, with {ours[0]['pairs']:,} expression and zone pairs."
    details = {"count": count, "per_s": rate.value, "curves": curves, "runs": ours, "apscheduler_runs": theirs}
    return Outcome([*rows, *burst_rows(ours), *health], [note], details)
