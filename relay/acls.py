"""Who may use our topics: the ACLs that we want, and the changes that lead there from those that exist."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from schemas.kafka import Topics

EVERYONE = "User:*"


@dataclass(frozen=True)
class Principals:
    """The Kafka principals that the ACLs name, each written as Kafka does, such as `User:duecourse`."""

    producer: str | None = None
    readers: tuple[str, ...] = ()
    streams: str | None = None
    group_prefix: str = "scheduler"  # of the groups in which `streams` and `commands` read
    commands: str | None = None  # who reads the commands
    command_writers: tuple[str, ...] = ()

    def named(self) -> list[str]:
        everyone = (self.producer, *self.readers, self.streams, self.commands, *self.command_writers)
        return [each for each in dict.fromkeys(everyone) if each]


class Resource(NamedTuple):
    kind: str  # TOPIC or GROUP
    name: str

    def __str__(self) -> str:
        return f"{self.kind.lower()} {self.name}"


class Acl(NamedTuple):
    """One Kafka ACL, in the words of Kafka's enumerations."""

    principal: str
    operation: str
    name: str
    resource: str = "TOPIC"
    permission: str = "ALLOW"
    pattern: str = "LITERAL"
    host: str = "*"

    @property
    def subject(self) -> Resource:
        return Resource(self.resource, self.name)

    def covers(self, resource: Resource) -> bool:
        if self.resource != resource.kind:
            return False
        return resource.name.startswith(self.name) if self.pattern == "PREFIXED" else self.name in (resource.name, "*")

    def __str__(self) -> str:
        name = f"{self.name}*" if self.pattern == "PREFIXED" else self.name
        return f"{self.permission} {self.principal} {self.operation} on {self.resource.lower()} {name}"


class AclDrift(NamedTuple):
    """A difference from the wanted ACLs. With nothing to add or remove, only an operator can correct it."""

    fault: str
    add: Acl | None = None
    remove: Acl | None = None
    risk: str | None = None  # what the correction could take away from someone


class _Writers(NamedTuple):
    """Who alone may write one of our topics. Without principals, that is left as it is."""

    principals: tuple[str, ...]
    who: str
    setting: str
    risk: str  # of stopping another writer, whose name follows


def _writers_by_topic(topics: Topics, principals: Principals) -> dict[Resource, _Writers]:
    producer = _Writers(
        (principals.producer,) if principals.producer else (),
        "the relay and the workers",
        "DUECOURSE_KAFKA_PRODUCER_PRINCIPAL",
        "Make sure that no relay or worker runs as",
    )
    writers = {Resource("TOPIC", topic): producer for topic in (topics.events, topics.dlq)}
    if topics.commands:
        writers[Resource("TOPIC", topics.commands)] = _Writers(
            principals.command_writers,
            "the services that send commands",
            "DUECOURSE_KAFKA_COMMAND_WRITER_PRINCIPALS",
            "Make sure that no service sends commands as",
        )
    return writers


def wanted_acls(topics: Topics, principals: Principals) -> list[Acl]:
    wanted = []
    for topic in (topics.events, topics.dlq):
        if principals.producer:
            wanted += [Acl(principals.producer, each, topic) for each in ("WRITE", "DESCRIBE", "DESCRIBE_CONFIGS")]
        wanted += [Acl(reader, "READ", topic) for reader in principals.readers]
    if principals.streams:
        wanted.append(Acl(principals.streams, "READ", topics.platform))
        for group in ("tenant-status", "entitlements"):
            wanted.append(Acl(principals.streams, "READ", f"{principals.group_prefix}-{group}", "GROUP"))
    if topics.commands:
        wanted += [Acl(writer, "WRITE", topics.commands) for writer in principals.command_writers]
        if principals.commands:
            wanted.append(Acl(principals.commands, "READ", topics.commands))
            wanted.append(Acl(principals.commands, "READ", f"{principals.group_prefix}-commands", "GROUP"))
    return list(dict.fromkeys(wanted))


def under_declared_names(existing: Collection[Acl], listed_as: Mapping[str, Collection[str]]) -> set[Acl]:
    """Return the ACLs, with each declared principal under its declared name.

    Confluent Cloud takes an ACL for the service account `User:sa-1234`, and lists it under a number, as `User:1234`.
    `listed_as` has, for each declared principal, the names in the cluster's answer to a request for its ACLs alone.
    """
    declared = {re.sub(r"^User:sa-(?=\d+$)", "User:", principal): principal for principal in listed_as}
    declared |= {name: principal for principal, names in listed_as.items() for name in names if name != EVERYONE}
    declared |= {principal: principal for principal in listed_as}
    return {acl._replace(principal=declared.get(acl.principal, acl.principal)) for acl in existing}


def has_no_acl(resource: Resource, existing: Collection[Acl]) -> bool:
    return not any(acl.covers(resource) for acl in existing)


def acl_drift(
    topics: Topics,
    principals: Principals,
    existing: Collection[Acl],
    open_resources: Mapping[Resource, bool] | None = None,
) -> list[AclDrift]:
    """Return how the existing ACLs differ from the wanted ones.

    `open_resources` are those that everyone may use until their first ACL, each with whether it is in use.
    """
    open_resources = open_resources or {}
    ours = _writers_by_topic(topics, principals)
    drift = []
    for acl in wanted_acls(topics, principals):
        if acl in existing:
            continue
        fault = f"the ACL `{acl}` is missing"
        if acl.subject in open_resources and (writers := ours.get(acl.subject)) and not writers.principals:
            drift.append(AclDrift(f"{fault}, and would lock out {writers.who}: set {writers.setting}"))
        elif open_resources.get(acl.subject):
            risk = (
                f"{acl.subject} has no ACL yet, so under allow.everyone.if.no.acl.found the first one locks out "
                "all its other users. Give them their ACLs first"
            )
            drift.append(AclDrift(fault, add=acl, risk=risk))
        else:
            drift.append(AclDrift(fault, add=acl))
    for topic, writers in ours.items():
        on_writes = sorted(acl for acl in existing if acl.covers(topic) and acl.operation in ("WRITE", "ALL"))
        if writers.principals:
            drift += _writer_drift(topic.name, writers, on_writes)
        elif topic not in open_resources and not any(acl.permission == "ALLOW" for acl in on_writes):
            remedy = f"set {writers.setting} to the principal of {writers.who}"
            drift.append(AclDrift(f"no ACL lets anyone write {topic.name}: {remedy}"))
    return drift


def _writer_drift(topic: str, writers: _Writers, on_writes: Collection[Acl]) -> list[AclDrift]:
    """Return what keeps the declared writers from being the topic's only ones.

    An ACL that grants more than this write is not ours to remove, so a denial overrides it instead. No writer is
    stopped until their own ACLs are listed, because until then it could be one of them under another name.
    """
    denied = {acl.principal for acl in on_writes if acl.permission == "DENY" and acl.host == "*"}
    granted = all(Acl(writer, "WRITE", topic) in on_writes for writer in writers.principals)
    drift = []
    for acl in on_writes:
        removable = acl if (acl.name, acl.pattern, acl.operation) == (topic, "LITERAL", "WRITE") else None
        if acl.permission == "DENY":
            if kept_out := [writer for writer in writers.principals if acl.principal in (writer, EVERYONE)]:
                fault = f"the ACL `{acl}` keeps {' and '.join(kept_out)} from writing {topic}"
                drift.append(AclDrift(fault, remove=removable, risk="Someone may have set that denial on purpose"))
        elif acl.principal not in writers.principals and acl.principal not in denied:
            fault = f"the ACL `{acl}` lets another principal write {topic}"
            risk = f"{writers.risk} {acl.principal}"
            if not granted:
                drift.append(AclDrift(fault))
            elif removable or acl.principal == EVERYONE:
                drift.append(AclDrift(fault, remove=removable, risk=risk))
            else:
                drift.append(AclDrift(fault, add=Acl(acl.principal, "WRITE", topic, permission="DENY"), risk=risk))
    return drift
