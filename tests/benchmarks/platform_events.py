"""The streams benchmark as a case. It runs in a process of its own, because faust leaves threads behind."""

import json
import os
import subprocess
import sys

from tests.benchmarks.figures import Outcome, Row
from tests.support.processes import CHECKOUT


def streams(bench):
    """Replaying 100,000 platform events, and the time from a suspension's publication to its projection."""
    servers = {"DUECOURSE_TEST_DATABASE_URL": bench.postgres, "DUECOURSE_TEST_KAFKA_BOOTSTRAP_SERVERS": bench.kafka}
    with (bench.log_folder / "streams.log").open("w") as log:
        command = [sys.executable, "-m", "tests.benchmarks.streams"]
        output = subprocess.check_output(command, env=os.environ | servers, cwd=CHECKOUT, stderr=log, timeout=600)
    figures = json.loads(output)
    rows = [
        Row("replayed", figures["replay_events_per_s"], "/s", "at least", 1000),
        Row("a suspension's projection, worst", figures["latency_max_ms"], "ms", "under", 1000),
        Row("a suspension's projection, median", figures["latency_median_ms"], "ms"),
        Row("idle CPU", figures["idle_cpu_pct"], "%"),
    ]
    return Outcome(rows, ["One run, always at full scale."], figures)
