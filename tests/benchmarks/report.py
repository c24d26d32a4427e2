"""Printing a case's figures, and keeping them in one JSON file from one invocation to the next."""

import json
from dataclasses import asdict


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def line_of(row):
    target = f"{row.comparison} {number(row.bound)}" if row.comparison else ""
    runs = f"({', '.join(map(number, row.runs))})" if len(row.runs) > 1 else ""
    return f"  {row.what:<52}{number(row.value):>10} {row.unit:<6}{target:<16}{row.verdict:<6}{runs}".rstrip()


class Results:
    def __init__(self, folder):
        self.file = folder / "results.json"
        self.cases = json.loads(self.file.read_text()) if self.file.exists() else {}

    def keep(self, case, outcome, conditions):
        """Replaces this case's entry, and leaves the others."""
        rows = [asdict(row) | {"verdict": row.verdict} for row in outcome.rows]
        self.cases[case] = conditions | {"rows": rows, "notes": outcome.notes, "details": outcome.details}
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps(self.cases, indent=1))
        draft.replace(self.file)
