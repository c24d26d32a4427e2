"""Declaring our topics and their ACLs, and finding where a cluster differs from the declaration.

By default `apply` only adds and strengthens. A correction that could take access or records away carries a risk,
and is made only when the operator asks to enforce the declaration.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from relay.acls import Acl, Principals, Resource, acl_drift, has_no_acl, wanted_acls
from relay.admin import Admin, Declined
from relay.cluster_acls import ClusterAcls
from relay.topic_settings import declared_settings, setting_drift
from schemas.errors import Misconfigured
from schemas.kafka import KafkaConnection, Topics

_TIMEOUT_S = 10.0
_SPREAD_WITHIN_S = 10.0
_PROTECTED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
_LEAVE_OUT = "To leave a setting to the cluster, name it in DUECOURSE_KAFKA_UNMANAGED_SETTINGS"


@dataclass(frozen=True)
class Declaration:
    """The wanted topics and ACLs.

    Replication is 3 unless the cluster is smaller. From 3 up, 2 replicas must be in sync, and otherwise 1.
    """

    partitions: int = 12
    replication: int | None = None
    min_insync_replicas: int | None = None
    principals: Principals = field(default_factory=Principals)
    unmanaged: Collection[str] = ()  # the topic settings that are neither set nor checked

    def config(self, replication: int) -> dict[str, str]:
        in_sync = self.min_insync_replicas or (2 if replication >= 3 else 1)
        if in_sync > replication:
            raise Misconfigured(f"DUECOURSE_KAFKA_MIN_INSYNC_REPLICAS is {in_sync}, but replication is {replication}")
        settings = declared_settings(in_sync)
        for name in self.unmanaged:
            if name not in settings:
                known = ", ".join(settings)
                raise Misconfigured(f"DUECOURSE_KAFKA_UNMANAGED_SETTINGS has {name!r}, which is not one of {known}")
        return {name: value for name, value in settings.items() if name not in self.unmanaged}


@dataclass
class Report:
    """What was corrected and what still differs. Each entry is one line for an operator."""

    changes: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Drift(NamedTuple):
    fault: str
    mend: Callable[[], str] | Acl | None = None  # a function that says what it did, or an ACL to add
    risk: str | None = None

    def __str__(self) -> str:
        if self.mend and self.risk:
            return f"{self.fault}. {self.risk}. Only `duecourse topics apply --enforce` makes this change"
        return self.fault


def _declared(topics: Topics) -> list[str]:
    return [name for name in (topics.events, topics.dlq, topics.commands) if name]


def as_declared(topics: Topics) -> str:
    """Return the sentence that says that there is no drift."""
    *others, last = _declared(topics)
    return f"{', '.join(others)} and {last} are as declared"


def check(kafka: KafkaConnection, topics: Topics, declaration: Declaration | None = None) -> Report:
    cluster = _Cluster(kafka, topics, declaration or Declaration())
    return Report(drift=[str(each) for each in cluster.drift()], notes=cluster.notes)


def apply(
    kafka: KafkaConnection,
    topics: Topics,
    declaration: Declaration | None = None,
    *,
    with_platform: bool = False,
    enforce: bool = False,
) -> Report:
    """Make the corrections, and report what still differs as drift. It is safe to run twice at once."""
    cluster = _Cluster(kafka, topics, declaration or Declaration(), with_platform)
    changes: list[str] = []
    tried: set[str] = set()
    declined: dict[str, str] = {}  # why, by fault
    deadline = 0.0
    while True:
        drift = cluster.drift()
        pending = [each for each in drift if each.mend and (enforce or not each.risk) and each.fault not in declined]
        if untried := [each for each in pending if each.fault not in tried]:
            tried.update(each.fault for each in untried)
            changes += cluster.mend(untried, declined)
            # Brokers learn of a change a moment after the controller has made it.
            deadline = time.monotonic() + _SPREAD_WITHIN_S
        elif not pending or time.monotonic() > deadline:
            lines = [f"{each.fault}. {declined[each.fault]}" if each.fault in declined else str(each) for each in drift]
            return Report(changes, lines, cluster.notes)
        time.sleep(0.05)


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
        description = self._admin.answer(request, "describe the cluster")
        self._acls = ClusterAcls(self._admin, description)
        self._replication = declaration.replication or min(3, len(description.nodes))
        self._new_settings = declaration.config(self._replication)
        self.notes: list[str] = []

    def drift(self) -> list[_Drift]:
        self.notes = []
        drift = [each for topic in _declared(self._topics) for each in self._topic_drift(topic)]
        if self._with_platform and self._admin.describe(self._topics.platform) is None:
            drift.append(self._missing(self._topics.platform))
        return drift + self._acl_drift()

    def mend(self, drift: Collection[_Drift], declined: dict[str, str]) -> list[str]:
        """Correct what it can, and return what it did. Add to `declined` what the cluster refused."""
        changes = []
        for each in drift:
            if callable(each.mend):
                try:
                    changes.append(each.mend())
                except Declined as error:
                    cause = str(error).rstrip(".")
                    declined[each.fault] = f"{cause}. {_LEAVE_OUT}" if error.code in _PROTECTED else cause
        if acls := {each.fault: each.mend for each in drift if isinstance(each.mend, Acl)}:
            distinct = list(dict.fromkeys(acls.values()))
            try:
                self._acls.add(distinct)
                changes += [f"added the ACL `{acl}`" for acl in distinct]
            except Declined as error:
                declined |= dict.fromkeys(acls, str(error))
        return changes

    def _missing(self, topic: str) -> _Drift:
        return _Drift(f"topic {topic} does not exist", partial(self._create, topic))

    def _topic_drift(self, topic: str) -> list[_Drift]:
        try:
            return self._layout_and_setting_drift(topic)
        except Declined as error:
            if error.code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return [self._missing(topic)]
            if error.code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                needed = "this Kafka principal needs Describe and DescribeConfigs on it"
                return [_Drift(f"topic {topic} cannot be checked: {needed}")]
            raise

    def _layout_and_setting_drift(self, topic: str) -> list[_Drift]:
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
        (request,) = self._client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        entries = self._admin.answer(request, f"describe the settings of topic {topic}")
        actual = {name: entry.value for name, entry in entries.items() if entry.value is not None}
        return drift + [
            _Drift(f"{topic} has {name}={actual[name]}, not {value}", partial(self._set, topic, name, value), risk)
            for name, value, risk in setting_drift(self._declaration.config(replication), actual)
        ]

    def _acl_drift(self) -> list[_Drift]:
        if not self._acls.has_authorizer:
            self.notes.append("the cluster has no authorizer, so there are no ACLs and any client can write the topics")
            return []
        if not self._acls.readable:
            return [_Drift("the ACLs cannot be checked: this Kafka principal is denied DESCRIBE on the cluster")]
        principals = self._declaration.principals
        if principals.producer is None:
            self.notes.append("DUECOURSE_KAFKA_PRODUCER_PRINCIPAL is not set, so who may write is left as it is")
        if self._topics.commands and not principals.command_writers:
            self.notes.append(
                f"DUECOURSE_KAFKA_COMMAND_WRITER_PRINCIPALS is not set, so who may write {self._topics.commands} "
                "is left as it is. Whoever may write it can change every tenant's schedules"
            )
        existing = self._acls.existing(principals.named())
        return [
            _Drift(each.fault, partial(self._remove, each.remove) if each.remove else each.add, each.risk)
            for each in acl_drift(self._topics, principals, existing, self._open_resources(existing))
        ]

    def _open_resources(self, existing: Collection[Acl]) -> dict[Resource, bool]:
        """Return the resources that may be open to everyone, each with whether it is in use.

        The platform's topic always counts as in use: its producers are not ours to name, even before they start.
        """
        topics = self._topics
        resources = {Resource("TOPIC", topic) for topic in _declared(topics)}
        resources.update(acl.subject for acl in wanted_acls(topics, self._declaration.principals))
        bare = [resource for resource in resources if has_no_acl(resource, existing)]
        if not bare or not self._acls.may_be_open(existing):
            return {}
        return {each: each == Resource("TOPIC", topics.platform) or self._acls.is_in_use(each) for each in bare}

    def _create(self, topic: str) -> str:
        partitions, replication = self._declaration.partitions, self._replication
        new = NewTopic(topic, partitions, replication, config=self._new_settings)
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

    def _remove(self, acl: Acl) -> str:
        self._acls.remove(acl)
        return f"removed the ACL `{acl}`"
