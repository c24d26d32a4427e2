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
    group_prefix: str = "scheduler"  # of the two groups in which `streams` reads

    def named(self) -> list[str]:
        return [each for each in dict.fromkeys((self.producer, *self.readers, self.streams)) if each]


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
    ours = [Resource("TOPIC", topics.events), Resource("TOPIC", topics.dlq)]
    drift = []
    for acl in wanted_acls(topics, principals):
        if acl in existing:
            continue
        fault = f"the ACL `{acl}` is missing"
        if acl.subject in open_resources and acl.subject in ours and not principals.producer:
            drift.append(AclDrift(f"{fault}, and would lock the relay out: set DUECOURSE_KAFKA_PRODUCER_PRINCIPAL"))
        elif open_resources.get(acl.subject):
            risk = (
                f"{acl.subject} has no ACL yet, so under allow.everyone.if.no.acl.found the first one locks out "
                "all its other users. Give them their ACLs first"
            )
            drift.append(AclDrift(fault, add=acl, risk=risk))
        else:
            drift.append(AclDrift(fault, add=acl))
    for topic in ours:
        on_writes = sorted(acl for acl in existing if acl.covers(topic) and acl.operation in ("WRITE", "ALL"))
        if principals.producer:
            drift += _writer_drift(topic.name, principals.producer, on_writes)
        elif topic not in open_resources and not any(acl.permission == "ALLOW" for acl in on_writes):
            remedy = "set DUECOURSE_KAFKA_PRODUCER_PRINCIPAL to the principal of the relay and the workers"
            drift.append(AclDrift(f"no ACL lets anyone write {topic.name}: {remedy}"))
    return drift


def _writer_drift(topic: str, producer: str, on_writes: Collection[Acl]) -> list[AclDrift]:
    """Return what keeps the producer from being the topic's only writer.

    An ACL that grants more than this write is not ours to remove, so a denial overrides it instead. No writer is
    stopped until the producer's own ACL is listed, because until then it could be the producer under another name.
    """
    denied = {acl.principal for acl in on_writes if acl.permission == "DENY" and acl.host == "*"}
    granted = Acl(producer, "WRITE", topic) in on_writes
    drift = []
    for acl in on_writes:
        removable = acl if (acl.name, acl.pattern, acl.operation) == (topic, "LITERAL", "WRITE") else None
        if acl.permission == "DENY":
            if acl.principal in (producer, EVERYONE):
                fault = f"the ACL `{acl}` keeps {producer} from writing {topic}"
                drift.append(AclDrift(fault, remove=removable, risk="Someone may have set that denial on purpose"))
        elif acl.principal != producer and acl.principal not in denied:
            fault = f"the ACL `{acl}` lets another principal write {topic}"
            risk = f"Make sure that no relay or worker runs as {acl.principal}"
            if not granted:
                drift.append(AclDrift(fault))
            elif removable or acl.principal == EVERYONE:
                drift.append(AclDrift(fault, remove=removable, risk=risk))
            else:
                drift.append(AclDrift(fault, add=Acl(acl.principal, "WRITE", topic, permission="DENY"), risk=risk))
    return drift
