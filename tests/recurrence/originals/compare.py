"""Compares seeded random expressions with each dialect's own implementation. It is not part of CI.

    python -m tests.recurrence.originals.compare [--seed N] [--count N] [DIALECT ...]

It needs Java 17 with Maven, Go and `systemd-analyze`. It fails on any difference that `differences.py` does not state.
"""

import argparse
import sys
from collections import Counter
from datetime import UTC, datetime

from scheduler.recurrence import parse
from scheduler.recurrence.dialects import interval_of
from schemas.errors import InvalidInput
from tests.recurrence.originals import programs
from tests.recurrence.originals.differences import stated_difference
from tests.recurrence.originals.expressions import Writer
from tests.recurrence.originals.programs import FIRES, Answer, Question

DIALECTS = ("spring", "quartz", "aws", "robfig", "systemd")
UNEXPLAINED = "UNEXPLAINED"


def our_answer(dialect: str, question: Question) -> list[int] | str:
    """Return the next fires, or the cause of the refusal."""
    fire = datetime.fromtimestamp(question.after, UTC)
    rule = {"cron": question.text, "dialect": dialect}
    try:
        series = parse(rule | {"anchor": fire.isoformat() if interval_of(rule) else None})
    except InvalidInput as error:
        return error.faults[0][1]
    series.describe()
    fires = []
    while len(fires) < FIRES and (fire := series.next_after(fire)):
        fires.append(int(fire.timestamp()))
    return fires


def verdict(dialect: str, question: Question, ours: list[int] | str, theirs: Answer) -> str:
    if ours == theirs:
        return "the same fires"
    if isinstance(ours, str) and not theirs:
        return "refused by both" if theirs is None else "refused here, and has no fires there"
    return stated_difference(dialect, question, ours, theirs) or UNEXPLAINED


def first_difference(ours: list[int] | str, theirs: Answer) -> str:
    if isinstance(ours, str) or theirs is None:
        return f"here: {ours if isinstance(ours, str) else 'read'}; there: {'read' if theirs else 'refused'}"
    at = next(n for n in range(FIRES) if ours[n : n + 1] != theirs[n : n + 1])
    here, there = (shown(fires[at]) if fires[at:] else "none" for fires in (ours, theirs))
    return f"fire {at + 1} is {here} here, and {there} there"


def shown(instant: int) -> str:
    return f"{datetime.fromtimestamp(instant, UTC):%a %F %T}"


def compare(dialect: str, seed: int, count: int) -> Counter[str]:
    writer = Writer(f"{dialect} {seed}")
    first, last = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2026, 2031))
    questions = [Question(getattr(writer, dialect)(), writer.randrange(first, last)) for _ in range(count)]
    verdicts: Counter[str] = Counter()
    for question, theirs in zip(questions, getattr(programs, dialect)(questions), strict=True):
        ours = our_answer(dialect, question)
        verdicts[found := verdict(dialect, question, ours, theirs)] += 1
        if found == UNEXPLAINED:
            print(f"{dialect} {question.text!r} after {shown(question.after)}: {first_difference(ours, theirs)}")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dialects", nargs="*", default=DIALECTS, help=", ".join(DIALECTS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000, help="expressions for each dialect")
    arguments = parser.parse_args()
    unexplained = 0
    for dialect in arguments.dialects:
        verdicts = compare(dialect, arguments.seed, arguments.count)
        unexplained += verdicts[UNEXPLAINED]
        for found, number in verdicts.most_common():
            print(f"{dialect:8} {number:6,}  {found}")
    sys.exit(1 if unexplained else 0)


if __name__ == "__main__":
    main()
