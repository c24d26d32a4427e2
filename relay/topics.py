"""Declaring our topics and their ACLs, and finding where a cluster differs from the declaration."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from relay.acls import Acl, AclDrift, Principals, acl_drift
from relay.admin import Admin, Declined
from schemas.errors import Misconfigured
from schemas.kafka import KafkaConnection, Topics

RETENTION_MS = 14 * 24 * 3600 * 1000
_TIMEOUT_S = 10.0
_SPREAD_WITHIN_S = 10.0
_EVERY_ACL: tuple[Any, ...] = ("ANY", None, "ANY", None, None, "ANY", "ANY")


@dataclass(frozen=True)
class Declaration:
    """Replication is 3 unless the cluster is smaller. From 3 up, 2 replicas must be in sync, and otherwise 1."""

    partitions: int = 12
    replication: int | None = None
    min_insync_replicas: int | None = None
    principals: Principals = field(default_factory=Principals)

    def config(self, replication: int) -> dict[str, str]:
        in_sync = self.min_insync_replicas or (2 if replication >= 3 else 1)
        if in_sync > replication:
            raise Misconfigured(f"DUECOURSE_KAFKA_MIN_INSYNC_REPLICAS is {in_sync}, but replication is {replication}")
        return {
            "retention.ms": str(RETENTION_MS),
            "retention.bytes": "-1",
            "cleanup.policy": "delete",
            "min.insync.replicas": str(in_sync),
            "unclean.leader.election.enable": "false",
            "max.message.bytes": "1048588",  # Kafka's default, which the producers' batches assume
        }


@dataclass
class Report:
    """Each entry is one line for an operator."""

    changes: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Drift(NamedTuple):
    fault: str
    mend: Callable[[], str] | None = None  # says what it did


def check(kafka: KafkaConnection, topics: Topics, declaration: Declaration | None = None) -> Report:
    cluster = _Cluster(kafka, topics, declaration or Declaration())
    return Report(drift=[each.fault for each in cluster.drift()], notes=cluster.notes)


def apply(
    kafka: KafkaConnection, topics: Topics, declaration: Declaration | None = None, *, with_platform: bool = False
) -> Report:
    """Mends what can be mended safely, and reports the rest as drift. It is safe to run twice at once."""
    cluster = _Cluster(kafka, topics, declaration or Declaration(), with_platform)
    drift = cluster.drift()
    changes = [each.mend() for each in drift if each.mend]
    # Brokers learn of a change a moment after the controller has made it.
    deadline = time.monotonic() + _SPREAD_WITHIN_S
    while any(each.mend for each in drift) and time.monotonic() < deadline:
        time.sleep(0.05)
        drift = cluster.drift()
    return Report(changes, [each.fault for each in drift], cluster.notes)


class _Cluster:
    def __init__(
        self, kafka: KafkaConnection, topics: Topics, declaration: Declaration, with_platform: bool = False
    ) -> None:
        self._admin = Admin(kafka, "topics", _TIMEOUT_S)
        self._client = self._admin.client
        self._topics = topics
        self._declaration = declaration
        self._with_platform = with_platform
        request = self._client.describe_cluster(include_authorized_operations=True)
        self._description = self._admin.answer(request, "describe the cluster")
        self._replication = declaration.replication or min(3, len(self._description.nodes))
        self.notes: list[str] = []

    def drift(self) -> list[_Drift]:
        self.notes = []
        drift = [*self._topic_drift(self._topics.events), *self._topic_drift(self._topics.dlq)]
        if self._with_platform and self._admin.describe(self._topics.platform) is None:
            drift.append(self._missing(self._topics.platform))
        return drift + self._acl_drift()

    def _missing(self, topic: str) -> _Drift:
        return _Drift(f"topic {topic} does not exist", partial(self._create, topic))

    def _topic_drift(self, topic: str) -> list[_Drift]:
        description = self._admin.describe(topic)
        if description is None:
            return [self._missing(topic)]
        drift = []
        partitions = len(description.partitions)
        if partitions != self._declaration.partitions:
            drift.append(
                _Drift(
                    f"{topic} has {partitions} partitions, not {self._declaration.partitions}. A new count moves "
                    "tenants between partitions, so change it by hand or set DUECOURSE_KAFKA_PARTITIONS to match"
                )
            )
        replication = min(len(partition.replicas) for partition in description.partitions)
        if replication < self._replication:
            drift.append(
                _Drift(
                    f"{topic} has replication {replication}, not {self._replication}. "
                    "Reassign its partitions, or set DUECOURSE_KAFKA_REPLICATION to match"
                )
            )
        return drift + self._config_drift(topic, self._declaration.config(replication))

    def _config_drift(self, topic: str, wanted: dict[str, str]) -> list[_Drift]:
        (request,) = self._client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        try:
            entries = self._admin.answer(request, f"describe the settings of topic {topic}")
        except Declined as error:
            if error.code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return [self._missing(topic)]
            raise
        return [
            _Drift(f"{topic} has {name}={entries[name].value}, not {value}", partial(self._set, topic, name, value))
            for name, value in wanted.items()
            if name in entries and entries[name].value != value
        ]

    def _acl_drift(self) -> list[_Drift]:
        # The client gives an empty list both without an authorizer and without permission, so we ask about those first.
        if not self._has_authorizer():
            self.notes.append("the cluster has no authorizer, so there are no ACLs and any client can write the topics")
            return []
        if not self._may(AclOperation.DESCRIBE):
            return [_Drift("the ACLs cannot be checked: this Kafka principal is denied DESCRIBE on the cluster")]
        request = self._client.describe_acls(AclBindingFilter(*_EVERY_ACL))
        existing = {_acl(binding) for binding in self._admin.answer(request, "list the ACLs")}
        principals = self._declaration.principals
        if principals.producer is None:
            self.notes.append("DUECOURSE_KAFKA_PRODUCER_PRINCIPAL is not set, so who may write is left as it is")
        return [
            _Drift(each.fault, partial(self._mend_acl, each) if each.add or each.remove else None)
            for each in acl_drift(self._topics, principals, existing)
        ]

    def _may(self, operation: AclOperation) -> bool:
        return operation in (self._description.authorized_operations or ())

    def _has_authorizer(self) -> bool:
        if not self._may(AclOperation.DESCRIBE_CONFIGS):
            return True
        broker = ConfigResource(ResourceType.BROKER, str(self._description.nodes[0].id))
        (request,) = self._client.describe_configs([broker]).values()
        entry = self._admin.answer(request, "describe a broker's settings").get("authorizer.class.name")
        return entry is None or bool(entry.value)

    def _create(self, topic: str) -> str:
        partitions, replication = self._declaration.partitions, self._replication
        new = NewTopic(topic, partitions, replication, config=self._declaration.config(replication))
        try:
            self._admin.answer(self._client.create_topics([new])[topic], f"create topic {topic}")
        except Declined as error:
            if error.code != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
        return f"created topic {topic} with {partitions} partitions and replication {replication}"

    def _set(self, topic: str, name: str, value: str) -> str:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        (request,) = self._client.incremental_alter_configs([resource]).values()
        self._admin.answer(request, f"set {name} on topic {topic}")
        return f"set {name}={value} on {topic}"

    def _mend_acl(self, drift: AclDrift) -> str:
        if drift.add:
            (request,) = self._client.create_acls([AclBinding(*_binding(drift.add))]).values()
            self._admin.answer(request, f"add the ACL `{drift.add}`")
            return f"added the ACL `{drift.add}`"
        assert drift.remove is not None
        (request,) = self._client.delete_acls([AclBindingFilter(*_binding(drift.remove))]).values()
        self._admin.answer(request, f"remove the ACL `{drift.remove}`")
        return f"removed the ACL `{drift.remove}`"


def _acl(binding: AclBinding) -> Acl:
    return Acl(
        principal=binding.principal,
        operation=AclOperation(binding.operation).name,
        name=binding.name,
        resource=ResourceType(binding.restype).name,
        permission=AclPermissionType(binding.permission_type).name,
        pattern=ResourcePatternType(binding.resource_pattern_type).name,
        host=binding.host,
    )


def _binding(acl: Acl) -> tuple[str, str, str, str, str, str, str]:
    return acl.resource, acl.name, acl.pattern, acl.principal, acl.host, acl.operation, acl.permission
