"""Kubernetes CronJob manifests."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from scheduler.cli.files.conversion import (
    NEVER_DUE,
    ONLY_THE_DELIVERY,
    ORIGIN_LABEL,
    Conversion,
    is_never_due,
    name_from,
)
from scheduler.cli.files.documents import read_documents
from scheduler.cli.files.nodes import Node
from scheduler.cli.files.text import BadFile, Source
from scheduler.cli.files.times import iso_duration
from scheduler.recurrence import load_zone, parse
from schemas.errors import InvalidInput
from schemas.schedule_fields import DEFAULTS

_MANIFEST = re.compile(r"""^[ \t-]*(apiVersion|kind)[ \t]*:|\A\s*+[\[{]""", re.MULTILINE)
_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+) (.*)")
_HELM_VALUE = re.compile(r"\{\{-?\s*(?:(?:include|template) \"|[^{}]{0,200}\.(?:Values|Release|Chart|Capabilities)\b)")
_HELM_ACTION = re.compile(r"(?:^ *+|: )\{\{-? *+(?:[.$]|(?:if|with|range|end)\b)", re.MULTILINE)
_IS_HELM = "this is a Helm template, not a manifest; pipe `helm template CHART` into `duecourse import -`"
_OVERLAP = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}
_SPEC_FIELDS = ("schedule", "timeZone", "concurrencyPolicy", "startingDeadlineSeconds", "suspend", "jobTemplate")
_CONTAINER_FIELDS = ("name", "image", "command", "args", "workingDir")
_MAX_HORIZON_S = 30 * 86_400
_MAX_LABELS = 60  # leaves room for ours and for --label


def is_manifest(source: Source) -> bool:
    return _MANIFEST.search(source.text) is not None


def convert_cronjobs(source: Source, zone: str) -> Conversion:
    result = Conversion(source)
    jobs = list(_cronjobs(result, _documents(source), None))
    for job in jobs:
        _refuse_placeholders(source, job)
    uses = Counter(job.at("metadata", "name").text for job in jobs)
    for job in jobs:
        name, namespace = job.at("metadata", "name").text, job.at("metadata", "namespace").text
        try:
            if not name:
                raise InvalidInput("metadata.name", "is missing")
            unique = f"{namespace}.{name}" if uses[name] > 1 and namespace else name
            result.add(_name(unique), _schedule(result, job, name, zone))
        except BadFile:
            raise
        except InvalidInput as error:
            field, cause = error.faults[0]
            if is_never_due(error):
                result.note(job.line_of(field), f"{name} {NEVER_DUE}")
            else:
                result.refuse(job.line_of(field), f"{field}: {cause}")
    return result


def _documents(source: Source) -> list[Node]:
    """Read the manifests. If a template's syntax is what stops that, say so."""
    try:
        return read_documents(source)
    except BadFile:
        if found := _HELM_ACTION.search(source.text) or _HELM_VALUE.search(source.text):
            raise source.fault(source.line_at(found.end()), _IS_HELM) from None
        raise


def _refuse_placeholders(source: Source, node: Node) -> None:
    """Refuse Helm's values inside quotes, where they are valid YAML. Other braces may be meant for the job."""
    if node.text and _HELM_VALUE.search(node.text):
        raise source.fault(node.line, _IS_HELM)
    for child in [*node.members().values(), *node.elements()]:
        _refuse_placeholders(source, child)


def _name(text: str) -> str:
    """Return a schedule's name. One that had to be cut or cleaned gets a digest, which keeps it unique."""
    cleaned = name_from(text)
    return text if cleaned == text else f"{cleaned}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _cronjobs(result: Conversion, nodes: Iterable[Node], implied_kind: str | None) -> Iterator[Node]:
    for node in nodes:
        kind = node.at("kind").text or implied_kind
        if isinstance(node.value, list):
            yield from _cronjobs(result, node.elements(), implied_kind)
        elif not kind:
            result.refuse(node.line, "this is not a Kubernetes object: it has no `kind`")
        elif kind.endswith("List"):
            yield from _cronjobs(result, node.at("items").elements(), kind.removesuffix("List"))
        elif kind == "CronJob":
            yield node
        elif kind.lower() == "cronjob" or "jobTemplate" in node.at("spec").members():
            result.refuse(node.at("kind").line, f"this looks like a CronJob, but its kind is {kind[:80]!r}")
        else:
            result.note(node.line, f"{kind} {node.at('metadata', 'name').text} is not carried over: it is no CronJob")


def _schedule(result: Conversion, job: Node, name: str, default_zone: str) -> dict[str, Any]:
    spec = job.at("spec")
    recurrence, zone = _recurrence(spec)
    schedule: dict[str, Any] = {"recurrence": recurrence, "zone": zone or default_zone}
    schedule |= _overlap(result, name, spec.at("concurrencyPolicy"))
    schedule |= _deadline(result, name, spec.at("startingDeadlineSeconds"))
    if (suspend := spec.at("suspend")).value is not None and suspend.as_switch() is None:
        raise InvalidInput("spec.suspend", "must be true or false")
    schedule["paused"] = bool(suspend.as_switch())  # also when false, or `apply` would leave an earlier pause
    schedule["labels"] = _labels(result, name, job.at("metadata"))
    schedule["payload"] = _payload(result, name, spec)
    result.zoneless += zone is None
    return schedule


def _recurrence(spec: Node) -> tuple[dict[str, str], str | None]:
    text, zone = " ".join((spec.at("schedule").text or "").split()), spec.at("timeZone").as_text()
    if not text:
        raise InvalidInput("spec.schedule", "is missing")
    field = "spec.timeZone"
    try:
        zone = load_zone(zone).key if zone else None
        field = "spec.schedule"
        if prefixed := _ZONE_PREFIX.fullmatch(text):
            parse({"cron": text}, zone or prefixed[1])
            zone, text = zone or load_zone(prefixed[1]).key, prefixed[2]
        if text.startswith("@every "):
            every = iso_duration(text.removeprefix("@every "))
            parse({"every": every, "anchor": "2000-01-01T00:00:00Z"}, "UTC")
            return {"every": every}, zone
        if not text.startswith("@") and len(text.split()) != 5:
            raise InvalidInput(field, f"expected 5 fields, but found {len(text.split())}")
        parse({"cron": text}, zone or "UTC")
    except InvalidInput as error:
        raise InvalidInput(field, error.faults[0][1]) from None
    return {"cron": _with_either_day(text)}, zone


def _with_either_day(cron: str) -> str:
    """Rewrite `*/2` in a day field as a range: Kubernetes then fires on either day field, and so will we."""
    words = cron.split()
    if len(words) == 5 and {words[2], words[4]}.isdisjoint({"*", "?", "*/1"}):
        words[2] = re.sub(r"^\*(?=/)", "1-31", words[2])
        words[4] = re.sub(r"^\*(?=/)", "0-6", words[4])
    return " ".join(words)


def _overlap(result: Conversion, name: str, policy: Node) -> dict[str, str]:
    if policy.value is None or policy.text == "Allow":
        return {}
    if policy.text not in _OVERLAP:
        raise InvalidInput("spec.concurrencyPolicy", f"must be one of {', '.join(_OVERLAP)}")
    result.note(policy.line, f"{name}: concurrencyPolicy {policy.text} {ONLY_THE_DELIVERY}")
    return {"overlap_policy": _OVERLAP[policy.text]}


def _deadline(result: Conversion, name: str, deadline: Node) -> dict[str, int]:
    """Convert the starting deadline. Within it, Kubernetes runs the latest missed instant, as our default does."""
    if deadline.value is None:
        return {}
    if not re.fullmatch(r"[0-9]{1,18}", deadline.text or ""):
        raise InvalidInput("spec.startingDeadlineSeconds", "must be a whole number of seconds")
    seconds = int(deadline.text or 0)
    if seconds > _MAX_HORIZON_S:
        result.note(deadline.line, f"{name}: startingDeadlineSeconds is cut to the limit of 30 days")
    late = {"late_after_s": max(seconds, 1)} if seconds < DEFAULTS["late_after_s"] else {}
    return late | {"catchup_horizon_s": min(seconds, _MAX_HORIZON_S)}


def _labels(result: Conversion, name: str, metadata: Node) -> dict[str, str]:
    labels: dict[str, str] = {}
    for key, node in metadata.at("labels").members().items():
        if node.text is None or not 0 < len(key) <= 128 or len(node.text) > 256 or len(labels) == _MAX_LABELS:
            result.note(node.line, f"{name}: the label {key[:128]} is not carried over: it is beyond a label's limits")
        else:
            labels[key] = node.text
    if namespace := metadata.at("namespace").text:
        labels.setdefault("namespace", namespace[:256])
    return labels | {ORIGIN_LABEL: "kubernetes"}


def _payload(result: Conversion, name: str, spec: Node) -> dict[str, Any]:
    job = spec.at("jobTemplate", "spec")
    pod = job.at("template", "spec")
    dropped = _others(spec, _SPEC_FIELDS) + _others(job, ["template"]) + _others(pod, ["containers"])
    containers = []
    for node in pod.at("containers").elements():
        container = {key: node.at(key).as_text() for key in _CONTAINER_FIELDS if node.at(key).value is not None}
        dropped += _others(node, [*_CONTAINER_FIELDS, "env"])
        for variable in node.at("env").elements():
            if "valueFrom" in variable.members():
                dropped.append(f"env {variable.at('name').text} (valueFrom)")
            else:
                container.setdefault("env", {})[variable.at("name").text or ""] = variable.at("value").as_text() or ""
        containers.append(container)
    if not containers:
        raise InvalidInput("spec.jobTemplate.spec.template.spec.containers", "is missing")
    if dropped:
        result.note(spec.line, f"{name}: not carried over: {', '.join(dict.fromkeys(dropped))}")
    return containers[0] if len(containers) == 1 else {"containers": containers}


def _others(node: Node, carried: Iterable[str]) -> list[str]:
    return sorted(key for key in node.members().keys() - set(carried) if node.at(key).plain() not in (None, {}, []))
