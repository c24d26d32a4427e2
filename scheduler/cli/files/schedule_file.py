"""The file that `apply` reads and that `export` and `import` write."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from scheduler.cli.files.documents import read_documents
from scheduler.cli.files.nodes import Node
from scheduler.cli.files.text import Source
from scheduler.cli.files.times import iso_duration, joined_offset, to_instant, zone_of
from scheduler.recurrence.dialects import is_one_off
from schemas.errors import InvalidInput
from schemas.schedule_fields import DEFAULTS, defaults_for
from schemas.vocabulary import SYSTEM_ACTOR

_TIME_FORMS = {"every": iso_duration, "in": iso_duration, "at": joined_offset, "anchor": joined_offset}
_TEXT_FIELDS = ("recurrence", "zone", "target", "description", "calendars", "starts_at", "ends_at", "delivery")


@dataclass(frozen=True)
class Entry:
    body: dict[str, Any]  # as the API takes it
    source: Source
    node: Node

    def fault(self, field: str, cause: str) -> tuple[str, str]:
        name = self.body.get("name")
        subject = f"schedule {name[:128]}: " if isinstance(name, str) and name else ""
        return self.source.place(self.node.line_of(field)), subject + (f"{field}: {cause}" if field else cause)


def read_schedules(source: Source) -> list[Entry]:
    documents = read_documents(source)
    if not documents:
        raise source.fault(None, "is empty; to say that there are no schedules, write `schedules: []`")
    return [_entry(source, node) for document in documents for node in _listed(source, document)]


def exported(schedule: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a schedule that differ from the defaults."""
    entry = {"name": schedule["name"], "recurrence": without_nulls(schedule["recurrence"])}
    entry |= {field: schedule[field] for field, default in defaults_for(schedule).items() if schedule[field] != default}
    if schedule["pause"] and schedule["pause"]["actor"] != SYSTEM_ACTOR:
        entry["paused"] = True
    rule = entry["recurrence"]
    if schedule["finished"] and ("at" in rule or is_one_off(rule.get("cron", ""), rule.get("dialect"))):
        entry["done"] = True
    return entry


def without_nulls(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def _listed(source: Source, document: Node) -> list[Node]:
    members = document.members()
    if isinstance(document.value, list):
        return document.elements()
    if members.keys() & {"name", "recurrence"}:
        return [document]
    if "schedules" not in members:
        foreign = "kind" in members or document.text is not None
        advice = "; `duecourse import` converts crontabs and CronJobs" if foreign else ""
        raise source.fault(document.line, f"expected `schedules:` and a list of schedules{advice}")
    for key, node in members.items():
        if key != "schedules" and not key.startswith("x-"):
            advice = (
                "pass --prune KEY=VALUE instead" if key == "prune" else "a key that only defines anchors starts with x-"
            )
            raise source.fault(node.line, f"the key {key[:80]!r} does not belong beside `schedules`; {advice}")
    if not isinstance(members["schedules"].value, list):
        raise source.fault(members["schedules"].line, "`schedules` must be a list, each item starting with `- name:`")
    return members["schedules"].elements()


def _entry(source: Source, node: Node) -> Entry:
    if not isinstance(node.value, dict):
        raise source.fault(node.line, "a schedule must be a mapping with `name` and `recurrence`")
    body = {field: _field(field, value) for field, value in node.members().items()}
    if body.get("payload_encoding") in ("text", "base64"):
        body["payload"] = node.at("payload").as_text()
    if not isinstance(body.get("paused"), bool | None):
        raise source.fault(node.at("paused").line, "`paused` must be true or false")
    _complete_times(body)
    return Entry(body, source, node)


def _field(field: str, node: Node) -> Any:
    if field == "name" and node.text:
        return node.text
    if field in ("labels", "calendars") and node.value is None:
        return DEFAULTS[field]
    if field == "labels" and node.members():
        return {key: item.plain() if item.text is None else item.text for key, item in node.members().items()}
    if field in ("paused", "done", "delete_when_done") and node.as_switch() is not None:
        return node.as_switch()
    return node.as_text() if field in _TEXT_FIELDS else node.plain()


def _complete_times(body: dict[str, Any]) -> None:
    """Convert times to RFC 3339. An unreadable one is sent as it is, so the API lists it with the other faults."""
    recurrence = body.get("recurrence")
    members = recurrence.get("any") if isinstance(recurrence, dict) else None
    for rule in members if isinstance(members, list) else [recurrence]:
        for kind, convert in _TIME_FORMS.items():
            if isinstance(rule, dict) and isinstance(rule.get(kind), str):
                rule[kind] = convert(rule[kind])
    for bound in ("starts_at", "ends_at"):
        if isinstance(body.get(bound), str):
            with suppress(InvalidInput):
                body[bound] = to_instant(body[bound], zone_of(body), bound, end=bound == "ends_at")
