import json
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.platform_events import PlatformTypes, json_schema
from streams.groups import consumer_groups
from streams.offsets import Record
from streams.parsing import Accepted, Rejected, parse_record
from tests.streams.rig import encoded, event

NOW = datetime(2027, 1, 5, tzinfo=UTC)
GROUPS = consumer_groups("scheduler")
SCHEMA = jsonschema.Draft202012Validator(json_schema())


def parse(value, types=None, published=None):
    """What the two groups make of a value between them."""
    record = Record(0, published and int(published.timestamp() * 1000), encoded(value))
    answers = [parse_record(record, group, (types or PlatformTypes()).kinds(), NOW) for group in GROUPS]
    claims = [answer for answer in answers if answer is not None]
    assert len(claims) <= 1
    return claims[0] if claims else None


def snapshot(**changes):
    return event("entitlements", **{"entitlement_version": 1, "enabled": True} | changes)


def without(field, envelope):
    return {name: value for name, value in envelope.items() if name != field}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "no value"),
        (b"", "not valid JSON"),
        (b"{nope", "not valid JSON"),
        (b"\xff\xfe", "not valid UTF-8"),
        (b"null", "not a JSON object"),
        (b"[1]", "not a JSON object"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        ({"type": 5}, "type:"),
        (without("type", event("suspended")), "type:"),
        (without("tenant_id", event("suspended")), "tenant_id: Field required"),
        (without("occurred_at", event("suspended")), "occurred_at: Field required"),
        (without("data", snapshot()), "data: Field required"),
        (event("suspended", tenant=""), "tenant_id:"),
        (event("suspended", tenant="acme\n"), "tenant_id:"),
        (event("suspended", tenant="a" * 129), "tenant_id:"),
        (event("suspended", reason="a\0b"), "data.reason: must not contain a NUL"),
        (event("suspended", reason="\ud800"), "data.reason:"),
        (event("suspended", admin_emails="a@b"), "data.admin_emails:"),
        (event("suspended", admin_emails=["a\0"]), "data.admin_emails.0:"),
        (event("suspended", admin_emails=["a@b"] * 101), "at most 100"),
        (encoded(event("suspended", reason="?")).replace(b"?", b"\xe9"), "not valid UTF-8"),
        (event("suspended", at="0001-01-01T00:00:00Z"), "zero time"),
        (event("suspended", at="0001-01-01T00:00:00+14:00"), "zero time"),
        (event("suspended", at="1970-01-01T00:00:00Z"), "zero time"),
        (event("suspended", at="2027-01-06T00:00:01Z"), "in the future"),
        (event("suspended", at="9999-12-31T23:59:59-14:00"), "in the future"),
        (event("suspended", at="2024-01-01T00:00:00"), "with an offset"),
        (event("suspended", at="2024-02-30T00:00:00Z"), "occurred_at:"),
        (event("suspended") | {"occurred_at": 1700000000}, "RFC 3339"),
        (snapshot(enabled="false"), "data.enabled:"),
        (snapshot(enabled=None), "data.enabled:"),
        (snapshot(entitlement_version=True), "data.entitlement_version:"),
        (snapshot(entitlement_version=-1), "data.entitlement_version:"),
        (snapshot(entitlement_version=2**63), "data.entitlement_version:"),
        pytest.param(encoded(snapshot(entitlement_version="?")).replace(b'"?"', b"9" * 9000), "less than", id="huge"),
        (snapshot(limits={"quota_inflight": float("inf")}), "data.limits.quota_inflight:"),
        (snapshot(limits={"catchup_rate_pct": 101}), "data.limits.catchup_rate_pct:"),
        (event("verdict", entitlement_version=1, verdict=""), "data.verdict:"),
    ],
)
def test_an_unreadable_record_is_rejected_by_one_group_with_its_cause(value, reason):
    parsed = parse(value)
    assert isinstance(parsed, Rejected)
    assert reason in parsed.reason


@pytest.mark.parametrize(
    "value",
    [
        b'{"type": "room.closed"}',
        b'{"type": "room.closed", "tenant_id": 5, "occurred_at": "never", "n": 1e999}',
        b'{"type": "room.closed", "name": "\xff \x00 \\ud800"}',
    ],
)
def test_a_type_that_we_do_not_consume_is_ignored_whatever_else_is_wrong(value):
    assert parse(value) is None


@pytest.mark.parametrize(
    "value",
    [
        without("data", event("activated")),
        event("activated") | {"data": None, "room_id": "\0", "extra": 10**30},
        event("provisioned", admin_emails=None, plan={"name": "gold"}),
        without("id", without("data", snapshot())) | {"event_id": "e1", "payload": snapshot()["data"]},
        snapshot(entitlement_version=0, enabled=False, limits=None),
        snapshot(limits={"quota_triggers": None, "quota_inflight": 0, "seats": "many"}),
        event("verdict", at="2024-01-01T05:45:00.123456789+05:45", entitlement_version=1, verdict="ok"),
    ],
)
def test_a_readable_event_is_accepted_and_fits_the_published_schema(value):
    assert isinstance(parse(value), Accepted)
    SCHEMA.validate(value)


@pytest.mark.parametrize("value", [without("data", snapshot()), snapshot(enabled=1), event("suspended", at="today")])
def test_the_published_schema_refuses_a_misshapen_event(value):
    assert not SCHEMA.is_valid(value)


def test_nanoseconds_and_offsets_are_kept_exactly():
    parsed = parse(event("suspended", at="2024-01-01T05:45:00.12345678+05:45"))
    assert parsed.event.occurred_at == (datetime(2024, 1, 1, 0, 0, 0, 123456, UTC), 780)


def test_a_long_reason_is_shortened_rather_than_lose_the_suspension():
    assert parse(event("suspended", reason="x" * 5000)).event.data.reason == "x" * 4096


def test_a_replay_still_rejects_what_was_far_ahead_when_it_was_published():
    assert isinstance(parse(event("suspended", at=NOW.isoformat()), published=NOW - timedelta(days=3)), Rejected)


def test_type_names_can_be_changed():
    types = PlatformTypes(suspended="account.frozen")
    assert parse(event("suspended") | {"type": "account.frozen"}, types).kind == "suspended"
    assert parse(event("suspended"), types) is None


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
FIELDS = ["tenant_id", "occurred_at", "data", "reason", "admin_emails", "entitlement_version", "limits", "verdict"]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.sampled_from(["suspended", "entitlements", "verdict"]), st.sampled_from(FIELDS), ANY_JSON)
def test_any_value_in_any_field_is_accepted_or_rejected_with_a_storable_reason(kind, field, value):
    data = {"entitlement_version": 1, "enabled": True, "verdict": "ok", field: value}
    parsed = parse(json.dumps(event(kind, **data) | {field: value}).encode())
    assert isinstance(parsed, Accepted) or b"\0" not in parsed.reason.encode()
