import json
from datetime import UTC, datetime
from functools import reduce
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator

from schemas.api.definition import DefinitionWithoutPayload
from schemas.contracts.documents import contract_texts
from schemas.event_models import MODELS
from schemas.events import PATHS, EventType, Path, encode_envelope
from tests.support.contracts import assert_valid_event, contract

SCHEDULE = {"schedule_id": "0b0e7f5c-6f0b-4a55-9d5e-3c1f6a1d2e77", "schedule_name": "nightly", "schedule_version": 1}
DEFINITION = DefinitionWithoutPayload(recurrence={"cron": "0 9 * * *"}, zone="UTC").model_dump(mode="json") | {
    "action": "event",
    "actor": "operator",
}
RUN = {
    "run_id": "r1",
    "scheduled_at": "2027-01-05T09:00:00Z",
    "scheduled_local": "2027-01-05T10:00:00+01:00",
    "zone": "Europe/Berlin",
    "sequence": 0,
    "origin": "sched",
    "action": "event",
}
END = RUN | {
    "state": "succeeded",
    "cause": None,
    "attempts": 0,
    "due_at": "2027-01-05T09:00:00.000Z",
    "started_at": None,
    "finished_at": "2027-01-05T09:00:00.012Z",
}
UNDELIVERED = END | {"state": "failed", "cause": "rejected", "target": "hook", "http_status": 404, "error": None}
DATA = {
    "schedule.created": DEFINITION,
    "schedule.updated": DEFINITION,
    "schedule.deleted": DEFINITION,
    "schedule.paused": {"actor": "system", "reason": "breaker"},
    "schedule.resumed": {"actor": "operator", "reason": None},
    "schedule.triggered": RUN | {"payload": None},
    "schedule.run.failed": UNDELIVERED | {"consecutive_failures": 1},
    "schedule.disabled_auto": {"admin_emails": ["ops@example.com"], "consecutive_failures": 10, "cause": "rejected"},
    "schedule.run.started": RUN,
    "schedule.run.succeeded": END,
    "schedule.run.skipped": END | {"state": "skipped", "cause": "overlap", "missed_from": None, "blocked_by": "r0"},
    "schedule.delivery.exhausted": UNDELIVERED,
}


def event(kind, **changes):
    moment = datetime(2027, 1, 5, 9, tzinfo=UTC)
    return json.loads(encode_envelope("e1", kind, "acme", moment, SCHEDULE | DATA[kind] | changes))


@pytest.mark.parametrize("name", contract_texts())
def test_the_committed_contract_is_what_the_models_generate(name):
    committed = files("schemas.contracts").joinpath(name).read_text(encoding="utf-8")
    assert committed == contract_texts()[name], "run `python -m schemas.contracts`"


@pytest.mark.parametrize("kind", EventType)
def test_each_type_fits_its_model_and_only_its_own_topics_schema_even_with_a_new_field(kind):
    envelope = event(kind, added_later=1)
    assert_valid_event(envelope)
    assert MODELS[kind].model_validate(envelope).data.added_later == 1
    fits = [
        topic
        for topic in ("schedule-events", "schedule-dlq")
        if Draft202012Validator(contract(f"events/{topic}.json")).is_valid(envelope)
    ]
    assert fits == ["schedule-dlq" if kind == "schedule.delivery.exhausted" else "schedule-events"]


@pytest.mark.parametrize(
    "envelope",
    [
        event("schedule.triggered") | {"room_id": "r"},
        event("schedule.triggered") | {"version": 2},
        event("schedule.triggered") | {"type": "schedule.run.succeeded"},
        event("schedule.triggered") | {"type": "schedule.unheard_of"},
        event("schedule.triggered", schedule_id="7"),
        event("schedule.triggered", scheduled_at="2027-01-05 09:00"),
        event("schedule.triggered", report={"url": "u", "token": "t"}),
        event("schedule.run.succeeded", attempts=[]),
        event("schedule.run.skipped", cause="bored"),
    ],
)
def test_a_broken_event_does_not_fit(envelope):
    with pytest.raises(AssertionError):
        assert_valid_event(envelope)


def test_a_delivery_to_a_target_may_carry_its_attempt_and_where_to_report():
    report = {"url": "u", "heartbeat_url": "h", "token": "t"}
    assert_valid_event(event("schedule.triggered", action="http", attempt=1, report=report))


def test_only_the_three_observational_types_may_be_lost():
    assert set(PATHS) == set(EventType)
    assert {kind for kind in PATHS if PATHS[kind] is Path.BEST_EFFORT} == {
        f"schedule.run.{what}" for what in ("started", "succeeded", "skipped")
    }


@pytest.mark.parametrize("topic", ["schedule-events", "schedule-dlq", "platform-events"])
def test_the_asyncapi_document_leads_to_every_message_of_a_valid_schema(topic):
    def follow(reference):
        file, _, pointer = reference["$ref"].partition("#/")
        return reduce(dict.get, pointer.split("/"), contract(file or "asyncapi.json"))

    document, schema = contract("asyncapi.json"), contract(f"events/{topic}.json")
    Draft202012Validator.check_schema(schema)
    (operation,) = [each for each in document["operations"].values() if follow(each["channel"])["address"] == topic]
    messages = follow(operation["channel"])["messages"].values()
    assert document["asyncapi"] == "3.0.0"
    assert operation["action"] == ("receive" if topic == "platform-events" else "send")
    assert [follow(message["payload"]) for message in messages] == [
        schema["$defs"][choice["$ref"].rpartition("/")[2]] for choice in schema["oneOf"]
    ]
