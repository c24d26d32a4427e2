"""Many schedules due at one instant."""

import statistics

import psycopg

from tests.benchmarks import peers, population
from tests.benchmarks.figures import Outcome, Row, each_run_apart, median_row, median_run, soundness_row
from tests.benchmarks.million import SPREAD
from tests.benchmarks.plot import lateness_svg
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


def warm_up(bench, stack, cohort):
    """A small burst that is not counted: it opens the connections and lets the broker's JVM compile."""
    stack.burst(Members(cohort, bench.scaled(WARM_UP), stride=3), 1.5)


def burst(bench):
    """10,000 due at once, beside APScheduler."""
    count = bench.scaled(10_000)
    ours, theirs = [], []
    with bench.empty_database() as (url, conn):
        population.store(conn, "burst", count)
        conn.execute("VACUUM ANALYZE")
        with running(bench, url) as stack:
            warm_up(bench, stack, "burst")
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
        (bench.options.out / "lateness.svg").write_text(lateness_svg(f"{count:,} schedules due at once", curves))
    note = f"{count:,} due, with {ours[0]['pairs']:,} expression and zone pairs."
    details = {"count": count, "per_s": rate.value, "curves": curves, "runs": ours, "apscheduler_runs": theirs}
    return Outcome([*rows, *burst_rows(ours), *health], [note], details)


def _ninth(count, turn):
    """Schedules scattered among the stored ones, and other ones for three turns."""
    return Members(SPREAD, count, first=turn % 3 * 3, stride=9)


def million(bench):
    """100,000 due at once among 1,000,000 stored."""
    count = bench.scaled(100_000)
    with running(bench, bench.million) as stack:
        warm_up(bench, stack, SPREAD)
        runs = [stack.burst(_ninth(count, turn), bench.notice_s(count)) for turn in range(bench.runs)]
        health = stack.health_rows()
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
    notice_s = bench.notice_s(count) / (1 if bench.options.notice else 2)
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
