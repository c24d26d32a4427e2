"""`duecourse verify` over a full history."""

import json
import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks import population, rules
from tests.benchmarks.figures import Outcome, Row, median_row
from tests.support.processes import run_duecourse

DAYS = 90


def _mixed(after):
    """Of ten rules, one is daily, six are weekly and three are monthly, so that every day has runs."""
    days = ["* * *", *(f"* * {weekday}" for weekday in range(1, 7)), "1 * *", "15 * *", "28 * *"]
    return [rules.rule_after(f"0 9 {each}", zone, after) for zone in rules.zones()[:121] for each in days]


def verify(bench):
    """`verify` of 100,000 daily, weekly and monthly schedules, with 90 days of history."""
    count = bench.scaled(100_000)
    with bench.empty_database() as (url, conn):
        since = datetime.now(UTC) - timedelta(days=DAYS, hours=12)
        population.store(conn, "old", count, since=since, rules_for=_mixed)
        conn.execute("VACUUM ANALYZE")
        took_s, faults = [], 0
        for _ in range(bench.runs):
            began = time.monotonic()
            done = run_duecourse("verify", "--json", settings={"DUECOURSE_DATABASE_URL": url}, timeout=3600)
            took_s.append(time.monotonic() - began)
            assert done.stdout, done.stderr
            tally = json.loads(done.stdout)
            faults += len(tally["faults"]) + abs(count - tally["schedules"])
    return Outcome(
        [
            median_row("time to verify", took_s, "s", "under", 60),
            Row("records checked", tally["records"]),
            Row("lines of progress", len(done.stderr.splitlines())),
            Row("faults found, or schedules left out", faults, "", "exactly", 0),
        ]
    )
