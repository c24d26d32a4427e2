"""Other schedulers under the same burst, on the same Postgres."""

import json
import subprocess
import sys

from tests.benchmarks.figures import lateness_figures
from tests.support.processes import CHECKOUT
from tests.support.servers import new_database

# Scripts that take a database URL and a count, and print `per_s`, `p50_ms`, `p99_ms` and `max_ms` as JSON.
OPTIONAL_SCRIPTS = CHECKOUT.parent / "shared" / "peers"
_OPTIONAL = {"PGQueuer": "pgqueuer", "DBOS": "dbos"}


def _last_json_line(*command):
    done = subprocess.run(list(map(str, command)), cwd=CHECKOUT, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"a peer failed: {done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def apscheduler(bench, count):
    with new_database(bench.postgres) as url:
        lateness = _last_json_line(sys.executable, "-m", "tests.benchmarks.apscheduler_runner", url, count)
    assert len(lateness) == count, f"APScheduler ran {len(lateness)} of {count} jobs"
    return lateness_figures(lateness)


def optional_peers(bench, count):
    """One run of each whose script and package are there. They give three percentiles, so their curves are coarse."""
    python, found = bench.options.peers_python, {}
    for name, package in _OPTIONAL.items():
        script = OPTIONAL_SCRIPTS / f"peer_{package}.py"
        if script.exists() and not subprocess.run([python, "-c", f"import {package}"], capture_output=True).returncode:
            figures = _last_json_line(python, script, bench.postgres, count)
            points = (("p50_ms", 0.5), ("p99_ms", 0.99), ("max_ms", 1))
            found[name] = figures | {"curve": [[figures[key] / 1000, share] for key, share in points]}
    return found
