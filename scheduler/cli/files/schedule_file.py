"""The file that `apply` reads and that `export` and `import` write."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from scheduler.cli.files.documents import read_documents
from scheduler.cli.files.nodes import Node
from scheduler.cli.files.text import Source
from scheduler.cli.files.times import iso_duration, joined_offset, to_instant, zone_of
from schemas.errors import InvalidInput
from schemas.schedule_fields import DEFAULTS
from schemas.secret_fields import SECTIONS, Section

_TIME_FORMS = {"every": iso_duration, "in": iso_duration, "at": joined_offset, "anchor": joined_offset}
_TEXT_FIELDS = (
    "recurrence",
    "zone",
    "target",
    "description",
    "calendars",
    "starts_at",
    "ends_at",
    "paused_until",
    "delivery",
)
_TARGET_NUMBERS = ("timeout_s", "rate_per_s", "max_inflight", "retry_statuses")


@dataclass(frozen=True)
class Entry:
    section: Section
    body: dict[str, Any]  # as the API takes it
    source: Source
    node: Node

    def fault(self, field: str, cause: str) -> tuple[str, str]:
        name = self.body.get("name")
        subject = f"{self.section.removesuffix('s')} {name[:128]}: " if isinstance(name, str) and name else ""
        return self.source.place(self.node.line_of(field)), subject + (f"{field}: {cause}" if field else cause)


Sections = dict[Section, list[Entry]]


def read_sections(*sources: Source) -> Sections:
    """Return the entries of all the files, for each section that any of them has."""
    sections: Sections = {}
    for source in sources:
        documents = read_documents(source)
        if not documents:
            raise source.fault(None, "is empty; to say that there are no schedules, write `schedules: []`")
        for document in documents:
            for section, nodes in _listed(source, document).items():
                sections.setdefault(section, []).extend(_entry(section, source, node) for node in nodes)
    return sections


def _listed(source: Source, document: Node) -> dict[Section, list[Node]]:
    members = document.members()
    if isinstance(document.value, list):
        return {"schedules": document.elements()}
    if members.keys() & {"name", "recurrence"}:
        return {"schedules": [document]}
    present = [section for section in SECTIONS if section in members]
    if not present:
        foreign = "kind" in members or document.text is not None
        advice = "; `duecourse import` converts crontabs and CronJobs" if foreign else ", or `targets:` or `calendars:`"
        raise source.fault(document.line, f"expected `schedules:` and a list of schedules{advice}")
    for key, node in members.items():
        if key not in SECTIONS and not key.startswith("x-"):
            advice = "a file has targets, calendars and schedules, and a key that only defines anchors starts with x-"
            advice = "pass --prune KEY=VALUE instead" if key == "prune" else advice
            raise source.fault(node.line, f"the key {key[:80]!r} does not belong beside `{present[-1]}`; {advice}")
    for key in present:
        if not isinstance(members[key].value, list):
            raise source.fault(members[key].line, f"`{key}` must be a list, each item starting with `- name:`")
    return {section: members[section].elements() for section in present}


def _entry(section: Section, source: Source, node: Node) -> Entry:
    if section == "schedules":
        return _schedule(source, node)
    if not isinstance(node.value, dict):
        raise source.fault(node.line, f"a {section.removesuffix('s')} must be a mapping with `name`")
    if section == "targets":
        body = {field: _target_field(field, value) for field, value in node.members().items()}
    else:
        body = {field: value.as_text() for field, value in node.members().items() if value.value is not None}
    return Entry(section, body, source, node)


def _target_field(field: str, node: Node) -> Any:
    if field in ("held", "verified") and node.as_switch() is not None:
        return node.as_switch()
    return node.plain() if field in _TARGET_NUMBERS else node.as_text()


def _schedule(source: Source, node: Node) -> Entry:
    if not isinstance(node.value, dict):
        raise source.fault(node.line, "a schedule must be a mapping with `name` and `recurrence`")
    body = {field: _field(field, value) for field, value in node.members().items()}
    if body.get("payload_encoding") in ("text", "base64"):
        body["payload"] = node.at("payload").as_text()
    if not isinstance(body.get("paused"), bool | None):
        raise source.fault(node.at("paused").line, "`paused` must be true or false")
    _complete_times(body)
    return Entry("schedules", body, source, node)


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
    for bound in ("starts_at", "ends_at", "paused_until"):
        if isinstance(body.get(bound), str):
            with suppress(InvalidInput):
                body[bound] = to_instant(body[bound], zone_of(body), bound, end=bound == "ends_at")
