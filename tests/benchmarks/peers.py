"""Other schedulers under the same burst, on the same Postgres."""

import json
import subprocess
import sys

from tests.benchmarks.figures import lateness_figures
from tests.support.processes import CHECKOUT
from tests.support.servers import new_database

# Each runner takes a database URL and a count, and prints every job's lateness as JSON.
RUNNERS = {"PGQueuer": "tests.benchmarks.pgqueuer_runner", "APScheduler": "tests.benchmarks.apscheduler_runner"}


def burst(bench, name, count):
    with new_database(bench.postgres) as url:
        command = [sys.executable, "-m", RUNNERS[name], url, str(count)]
        done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"{name} failed: {done.stderr[-2000:]}")
    lateness = json.loads(done.stdout.splitlines()[-1])
    assert len(lateness) == count, f"{name} ran {len(lateness)} of {count} jobs"
    return lateness_figures(lateness)
