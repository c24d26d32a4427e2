import json
from datetime import datetime
from pathlib import Path

import pytest

from scheduler.recurrence import parse
from schemas.errors import InvalidInput

HERE = Path(__file__).resolve().parent
# The RFC's examples are not ours to copy, so they run only where they lie beside the checkout.
FILES = [HERE / "vectors.jsonl", HERE.parents[2] / "shared/recurrence/rfc5545-examples.jsonl"]
VECTORS = [json.loads(line) for path in FILES if path.exists() for line in path.read_text().splitlines()]


def vectors(key):
    return pytest.mark.parametrize("vector", [v for v in VECTORS if key in v], ids=lambda vector: vector["id"])


@vectors("expect")
def test_a_vector_fires_as_expected(vector):
    series = parse(vector["recurrence"], vector["zone"])
    after = datetime.fromisoformat(vector["after"])
    for expected in map(datetime.fromisoformat, vector["expect"]):
        assert series.next_after(after) == expected
        assert series.last_before(expected, floor=after) is None
        after = expected
    assert (series.next_after(after) is None) == vector.get("exhausted", False)
    assert series.describe()[0].isupper()


@vectors("refuse")
def test_a_vector_is_refused_with_its_word(vector):
    with pytest.raises(InvalidInput) as refusal:
        parse(vector["recurrence"], vector["zone"])
    [(_, cause)] = refusal.value.faults
    assert vector["refuse"].lower() in cause.lower()
