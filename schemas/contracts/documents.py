"""A JSON Schema for each topic, and the AsyncAPI document that ties them together."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from schemas import platform_events
from schemas.event_models import MODELS
from schemas.events import PATHS, EventType, Path
from schemas.kafka import Topics

Document = dict[str, Any]

_ON_THE_DLQ = [kind for kind in EventType if PATHS[kind] is Path.OUTBOX_TO_DLQ]
_ON_EVENTS = [kind for kind in EventType if kind not in _ON_THE_DLQ]
_EVENTS = "What happened to schedules and their runs. Keyed by tenant, partitioned with murmur2, kept for 14 days."
_DLQ = "One record for each run that could not be delivered. Unkeyed, kept for 14 days."


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def contract_texts() -> dict[str, str]:
    """Each file's text, by its path in this package."""
    documents = {
        _file_of(Topics.events): _topic_schema(Topics.events, _EVENTS, _ON_EVENTS),
        _file_of(Topics.dlq): _topic_schema(Topics.dlq, _DLQ, _ON_THE_DLQ),
        _file_of(Topics.platform): platform_events.json_schema(),
        "asyncapi.json": _asyncapi(),
    }
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in documents.items()}


def _file_of(topic: str) -> str:
    return f"events/{topic}.json"


def _topic_schema(topic: str, description: str, kinds: list[EventType]) -> Document:
    references, definitions = models_json_schema(
        [(MODELS[kind], "validation") for kind in kinds], schema_generator=_WithoutFieldTitles
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": topic,
        "description": f"{description} `data` may gain fields.",
        "oneOf": list(references.values()),
        **definitions,
    }


def _asyncapi() -> Document:
    platform = platform_events.json_schema()
    consumed = {
        model.__name__: _message(Topics.platform, model.__name__, model.__doc__)
        for model in platform_events.MODELS.values()
    }
    channels = {
        Topics.events: (_EVENTS, {kind.value: _published(Topics.events, kind) for kind in _ON_EVENTS}),
        Topics.dlq: (_DLQ, {kind.value: _published(Topics.dlq, kind) for kind in _ON_THE_DLQ}),
        Topics.platform: (platform["description"], consumed),
    }
    actions = {Topics.events: "send", Topics.dlq: "send", Topics.platform: "receive"}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Duecourse", "version": "1", "description": "The scheduler service's Kafka topics."},
        "defaultContentType": "application/json",
        "channels": {
            topic: {"address": topic, "description": description, "messages": messages}
            for topic, (description, messages) in channels.items()
        },
        "operations": {
            f"{action}-{topic}": {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
            for topic, action in actions.items()
        },
    }


def _published(topic: str, kind: EventType) -> Document:
    message = _message(topic, MODELS[kind].__name__, MODELS[kind].__doc__)
    message["name"] = kind.value
    message["x-path"] = "best-effort" if PATHS[kind] is Path.BEST_EFFORT else "outbox"
    message["headers"] = {"type": "object", "properties": {"type": {"type": "string", "const": kind.value}}}
    if topic == Topics.events:
        key = {"type": "string", "description": "The `tenant_id`."}
        message["bindings"] = {"kafka": {"key": key, "bindingVersion": "0.5.0"}}
    return message


def _message(topic: str, model: str, summary: str | None) -> Document:
    return {"name": model, "summary": summary, "payload": {"$ref": f"./{_file_of(topic)}#/$defs/{model}"}}
