"""A JSON Schema for each topic, and the AsyncAPI document that ties them together."""

import inspect
import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from schemas import commands, platform_events
from schemas.event_models import MODELS
from schemas.events import PATHS, EventType, Path
from schemas.kafka import Topics

Document = dict[str, Any]

_ON_THE_DLQ = [kind for kind in EventType if PATHS[kind] is Path.OUTBOX_TO_DLQ]
_ON_EVENTS = [kind for kind in EventType if kind not in _ON_THE_DLQ]
_EVENTS = "What happened to schedules and their runs. Keyed by tenant, partitioned with murmur2, kept for 14 days."
_DLQ = "One record for each run that could not be delivered. Unkeyed, kept for 14 days."
_GROWS = " `data` may gain fields."
_COMMANDS = "Changes to schedules, and reports on runs. Keyed by tenant. Read only if DUECOURSE_COMMANDS_TOPIC is set."
_KEYED = {"kafka": {"key": {"type": "string", "description": "The `tenant_id`."}, "bindingVersion": "0.5.0"}}


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def contract_texts() -> dict[str, str]:
    """Each file's text, by its path in this package."""
    documents = {
        _file_of(Topics.events): _topic_schema(Topics.events, _EVENTS + _GROWS, _models(_ON_EVENTS)),
        _file_of(Topics.dlq): _topic_schema(Topics.dlq, _DLQ + _GROWS, _models(_ON_THE_DLQ)),
        _file_of(commands.USUAL_TOPIC): _topic_schema(commands.USUAL_TOPIC, _COMMANDS, commands.MODELS.values()),
        _file_of(Topics.platform): platform_events.json_schema(),
        "asyncapi.json": _asyncapi(),
    }
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in documents.items()}


def _file_of(topic: str) -> str:
    return f"events/{topic}.json"


def _models(kinds: list[EventType]) -> list[type[BaseModel]]:
    return [MODELS[kind] for kind in kinds]


def _topic_schema(topic: str, description: str, models: Iterable[type[BaseModel]]) -> Document:
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_WithoutFieldTitles
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": topic,
        "description": description,
        "oneOf": list(references.values()),
        **definitions,
    }


def _asyncapi() -> Document:
    platform = platform_events.json_schema()
    consumed = {
        model.__name__: _message(Topics.platform, model.__name__, inspect.getdoc(model))
        for model in platform_events.MODELS.values()
    }
    commanded = {
        kind: _message(commands.USUAL_TOPIC, model.__name__, inspect.getdoc(model)) | {"name": kind, "bindings": _KEYED}
        for kind, model in commands.MODELS.items()
    }
    channels = {
        Topics.events: (_EVENTS, {kind.value: _published(Topics.events, kind) for kind in _ON_EVENTS}),
        Topics.dlq: (_DLQ, {kind.value: _published(Topics.dlq, kind) for kind in _ON_THE_DLQ}),
        Topics.platform: (platform["description"], consumed),
        commands.USUAL_TOPIC: (_COMMANDS, commanded),
    }
    actions = {Topics.events: "send", Topics.dlq: "send", Topics.platform: "receive", commands.USUAL_TOPIC: "receive"}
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
    message = _message(topic, MODELS[kind].__name__, inspect.getdoc(MODELS[kind]))
    message["name"] = kind.value
    message["x-path"] = "best-effort" if PATHS[kind] is Path.BEST_EFFORT else "outbox"
    message["headers"] = {"type": "object", "properties": {"type": {"type": "string", "const": kind.value}}}
    if topic == Topics.events:
        message["bindings"] = _KEYED
    return message


def _message(topic: str, model: str, summary: str | None) -> Document:
    return {"name": model, "summary": summary, "payload": {"$ref": f"./{_file_of(topic)}#/$defs/{model}"}}
