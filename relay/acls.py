"""Who may use our topics: the ACLs that we want, and the changes that lead there from those that exist."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from schemas.kafka import Topics

EVERYONE = "User:*"


@dataclass(frozen=True)
class Principals:
    """Each is written as Kafka does, such as `User:duecourse`."""

    producer: str | None = None
    readers: tuple[str, ...] = ()
    streams: str | None = None
    group_prefix: str = "scheduler"  # of the two groups in which `streams` reads


class Acl(NamedTuple):
    """The words are those of Kafka's enumerations."""

    principal: str
    operation: str
    name: str
    resource: str = "TOPIC"
    permission: str = "ALLOW"
    pattern: str = "LITERAL"
    host: str = "*"

    def covers(self, topic: str) -> bool:
        if self.resource != "TOPIC":
            return False
        return topic.startswith(self.name) if self.pattern == "PREFIXED" else self.name in (topic, "*")

    def __str__(self) -> str:
        name = f"{self.name}*" if self.pattern == "PREFIXED" else self.name
        return f"{self.permission} {self.principal} {self.operation} on {self.resource.lower()} {name}"


class AclDrift(NamedTuple):
    """With nothing to add or remove, only an operator can mend it."""

    fault: str
    add: Acl | None = None
    remove: Acl | None = None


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
    return wanted


def acl_drift(topics: Topics, principals: Principals, existing: Collection[Acl]) -> list[AclDrift]:
    wanted = dict.fromkeys(wanted_acls(topics, principals))
    drift = [AclDrift(f"the ACL `{acl}` is missing", add=acl) for acl in wanted if acl not in existing]
    if principals.producer:
        for topic in (topics.events, topics.dlq):
            drift += _writer_drift(topic, principals.producer, existing)
    return drift


def _writer_drift(topic: str, producer: str, existing: Collection[Acl]) -> list[AclDrift]:
    """An ACL that grants more than this write is not ours to remove, so a denial overrides it instead."""
    on_writes = sorted(acl for acl in existing if acl.covers(topic) and acl.operation in ("WRITE", "ALL"))
    denied = {acl.principal for acl in on_writes if acl.permission == "DENY" and acl.host == "*"}
    drift = []
    for acl in on_writes:
        removable = acl if (acl.name, acl.pattern, acl.operation) == (topic, "LITERAL", "WRITE") else None
        if acl.permission == "DENY":
            if acl.principal in (producer, EVERYONE):
                drift.append(AclDrift(f"the ACL `{acl}` keeps {producer} from writing {topic}", remove=removable))
        elif acl.principal != producer and acl.principal not in denied:
            fault = f"the ACL `{acl}` lets another principal write {topic}"
            if removable or acl.principal == EVERYONE:
                drift.append(AclDrift(fault, remove=removable))
            else:
                drift.append(AclDrift(fault, add=Acl(acl.principal, "WRITE", topic, permission="DENY")))
    return drift
