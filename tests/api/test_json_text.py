import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.operations.json_limits import MAX_DEPTH, MAX_VALUES, parse_json
from schemas.errors import InvalidInput

TEXTS = st.text('[]{}",\\u0d8 é😀')
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES, st.booleans())
def test_any_value_is_written_back_as_it_came(value, escaped):
    assert json.loads(orjson.dumps(parse_json(json.dumps(value, ensure_ascii=escaped).encode()))) == value


@pytest.mark.parametrize("number", [b"1e400", b"1e-400", b"-9223372036854775809", b"9" * 5000, b"1e" + b"9" * 30])
def test_a_number_that_would_be_altered_keeps_its_text(number):
    assert orjson.dumps(parse_json(number)) == number


@pytest.mark.parametrize(
    "text",
    [b'{"a":1,"a":1}', b'{"a":"\\u0000"}', b'{"a":"\\ud800"}', b'{"a":NaN}', b'{"a":"\xff"}']
    + [b"[%s]" % each for each in (b"-0", b"1.0", b"1e16", b"0.10000000000000000001", b"%d" % 2**53, b"%d" % 2**63)],
)
def test_a_compact_text_is_read_like_one_with_spaces(text):
    def outcome(raw):
        try:
            value = parse_json(raw)
        except InvalidInput as error:
            return str(error)
        return type(value[0]), orjson.dumps(value)

    assert outcome(text) == outcome(text + b" ")


def test_only_brackets_outside_strings_count_as_nesting():
    deepest = b"[" * MAX_DEPTH + rb'"\\", "\"[[{{", "\\u0000"' + b"]" * MAX_DEPTH
    assert parse_json(deepest) == json.loads(deepest)
    with pytest.raises(InvalidInput, match="nesting"):
        parse_json(b'["]]",' + deepest + b"]")


@pytest.mark.parametrize("item", [b"0,", b"[],", b'",",'])
def test_too_many_values_are_refused(item):
    with pytest.raises(InvalidInput, match="JSON values"):
        parse_json(b"[" + item * MAX_VALUES + b"0]")
