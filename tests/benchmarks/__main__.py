"""`python -m tests.benchmarks [CASE…]`. It exits with 1 if a case breaks or a run is lost, but not for being slow."""

import argparse
import os
import platform
import shutil
import signal
import sys
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path


def cases():
    # Imported late, because the listeners' processes import this module again and must stay small.
    from tests.benchmarks import (
        api_calls,
        bursts,
        commands,
        costly,
        fairness,
        memory,
        platform_events,
        punctuality,
        verification,
        webhooks,
        writes,
    )

    # They run in this order. Those from `reads` to `overdue` share a database, and the later ones change it most.
    return {
        "burst": bursts.burst,
        "webhooks": webhooks.webhooks,
        "apply": api_calls.apply,
        "puts": writes.puts,
        "standby": writes.standby,
        "hanging": fairness.hanging,
        "backfill": fairness.backfill,
        "costly": costly.costly,
        "downtime": punctuality.downtime,
        "payloads": memory.payloads,
        "streams": platform_events.streams,
        "verify": verification.verify,
        "steady": punctuality.steady,
        "commands": commands.commands,
        "reads": api_calls.reads,
        "lone": punctuality.lone,
        "million": bursts.million,
        "repeated": bursts.repeated,
        "noisy": fairness.noisy,
        "suspension": fairness.suspension,
        "overdue": memory.overdue,
        "five_million": bursts.five_million,
    }


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def parse_options(known):
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Measures Duecourse from outside, on the DUECOURSE_TEST_… servers or on servers of its own.",
        epilog="cases:\n" + "\n".join(f"  {name:<12}{case.__doc__}" for name, case in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="all by default")
    add("--runs", type=positive(int), default=3, help="runs behind each median (3)")
    add("--scale", type=positive(float), default=1.0, help="multiplies every count, but no target (1.0)")
    add("--minutes", type=positive(float), default=10, help="length of the steady and commands cases (10)")
    add("--notice", type=positive(float), help="seconds by which a burst is stored ahead (6, and 20 for 100,000)")
    add("--repeated", type=positive(int), default=100_000, help="size of the ten bursts, at most 100000 (100000)")
    add("--out", type=Path, default=Path("build/bench"), help="for results.json, the plot and logs (build/bench)")
    add("--no-peers", dest="peers", action="store_false", help="leave out the other schedulers")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(known)}")
    return options


def run_case(bench, name, case):
    """Whether it ran to its end and lost nothing."""
    from tests.benchmarks.report import line_of

    options = bench.options
    print(f"\n{name}: {case.__doc__}", flush=True)
    bench.log_folder = options.out / "logs" / name
    shutil.rmtree(bench.log_folder, ignore_errors=True)
    bench.log_folder.mkdir(parents=True)
    began, load = time.monotonic(), os.getloadavg()[0]
    try:
        outcome = case(bench)
    except Exception:
        traceback.print_exc()
        print(f"  broke; the roles' logs are in {bench.log_folder}", flush=True)
        return False
    took_s = round(time.monotonic() - began)
    print(*map(line_of, outcome.rows), *(f"  {note}" for note in outcome.notes), f"  Took {took_s} s.", sep="\n")
    conditions = {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "took_s": took_s,
        "scale": options.scale,
        "machine": {"cores": os.cpu_count(), "load_before": load, "python": platform.python_version()},
        "postgres": bench.postgres_settings,
    }
    bench.results.keep(name, outcome, conditions)
    return not any(row.comparison == "exactly" and row.verdict == "short" for row in outcome.rows)


def main():
    from tests.benchmarks.bench import Bench
    from tests.benchmarks.report import Results

    known = cases()
    options = parse_options(known)
    options.out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    began = time.monotonic()
    with Bench(options, Results(options.out)) as bench:
        bench.start()
        print("Postgres:", ", ".join(f"{name} {value}" for name, value in bench.postgres_settings.items()))
        chosen = [name for name in known if name in options.cases or not options.cases]
        failed = [name for name in chosen if not run_case(bench, name, known[name])]
    print(f"\nTook {(time.monotonic() - began) / 60:.1f} minutes. The figures are in {bench.results.file}.")
    if failed:
        sys.exit(f"These broke or lost runs: {', '.join(failed)}")


if __name__ == "__main__":
    main()
