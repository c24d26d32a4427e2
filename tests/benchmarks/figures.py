"""The arithmetic of the benchmarks. No I/O and no clock."""

import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import NamedTuple

CURVE_POINTS = 100
_COMPARISONS = {
    "at least": lambda value, bound: value >= bound,
    "under": lambda value, bound: value < bound,
    "exactly": lambda value, bound: value == bound,
}


class Receipt(NamedTuple):
    run_id: str
    at: float

    @property
    def instant(self):
        return int(self.run_id[36:45], 16)

    @property
    def trigger_hex(self):
        return self.run_id[4:36]


@dataclass
class Row:
    """One line of the report. Without a `comparison` it has no target."""

    what: str
    value: float
    unit: str = ""
    comparison: str | None = None
    bound: float | None = None
    runs: list[float] = field(default_factory=list)

    @property
    def verdict(self):
        if self.comparison is None:
            return ""
        return "met" if _COMPARISONS[self.comparison](self.value, self.bound) else "short"


@dataclass
class Outcome:
    """What a case found. `details` go only to the JSON file."""

    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    details: dict = field(default_factory=dict)


def median_row(what, runs, unit="", comparison=None, bound=None):
    runs = list(runs)
    return Row(what, statistics.median(runs), unit, comparison, bound, runs)


def merged(outcomes):
    """Several runs of one case as one. Faults add up, a peak is the highest, and any other figure is the median."""
    by_name = {}
    for outcome in outcomes:
        for row in outcome.rows:
            by_name.setdefault(row.what, []).append(row)
    rows = []
    for what, (first, *others) in by_name.items():
        values = [row.value for row in (first, *others)]
        combine = sum if first.comparison == "exactly" else max if what.startswith("peak") else statistics.median
        rows.append(replace(first, value=combine(values), runs=values))
    return Outcome(rows, outcomes[0].notes, {"runs": [outcome.details for outcome in outcomes]})


def each_run_apart(case):
    """For a case that measures once: it is set up anew for each run."""

    @wraps(case)
    def repeated(bench):
        return merged([case(bench) for _ in range(bench.runs)])

    return repeated


def percentile(values, share):
    """The smallest value that at least this share of the values do not exceed."""
    ordered = sorted(values)
    rank = -(-round(share * 10_000) * len(ordered) // 10_000)
    return ordered[max(rank, 1) - 1]


def lateness_figures(lateness_s):
    """`per_s` makes sense for a burst only: its size over the time from its instant to its last receipt."""
    ordered = sorted(lateness_s)
    return {
        "received": len(ordered),
        "per_s": len(ordered) / ordered[-1],
        "p50_ms": percentile(ordered, 0.5) * 1000,
        "p99_ms": percentile(ordered, 0.99) * 1000,
        "max_ms": ordered[-1] * 1000,
        "curve": [[round(percentile(ordered, n / CURVE_POINTS), 4), n / CURVE_POINTS] for n in range(CURVE_POINTS + 1)],
    }


def tally(receipts, expected):
    """Compares what arrived with the expected run ids. A run's lateness is that of its first copy."""
    copies = Counter(receipt.run_id for receipt in receipts)
    first = {receipt.run_id: receipt for receipt in sorted(receipts, key=lambda each: each.at, reverse=True)}
    lateness = [receipt.at - receipt.instant for receipt in first.values() if receipt.run_id in expected]
    if not lateness:
        raise RuntimeError(f"none of the {len(expected):,} expected runs arrived")
    return lateness_figures(lateness) | {
        "missed": len(expected) - len(lateness),
        "doubled": sum(count > 1 for count in copies.values()),
        "unexpected": len(copies) - len(lateness),
    }


def soundness_row(tallies):
    faults = sum(each["missed"] + each["doubled"] + each["unexpected"] for each in tallies)
    return Row("runs missed, doubled or unexpected", faults, "", "exactly", 0)


def growth(samples):
    """The median of the last quarter over that of the second. The first quarter is the warm-up."""
    quarter = max(1, len(samples) // 4)
    return statistics.median(samples[-quarter:]) / statistics.median(samples[quarter : 2 * quarter] or samples)


def median_run(runs):
    return sorted(runs, key=lambda run: run["per_s"])[(len(runs) - 1) // 2]
