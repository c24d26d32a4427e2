"""Reading and changing a cluster's ACLs, and finding out what it leaves open to everyone."""

import uuid
from collections.abc import Collection, Sequence
from typing import Any

from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    DescribeClusterResult,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)

from relay.acls import Acl, Resource, has_no_acl, under_declared_names
from relay.admin import Admin, Declined

_AUTHORIZER = "authorizer.class.name"
_ALLOW_EVERYONE = "allow.everyone.if.no.acl.found"


class ClusterAcls:
    def __init__(self, admin: Admin, cluster: DescribeClusterResult) -> None:
        self._admin = admin
        self._client = admin.client
        allowed = cluster.authorized_operations or ()
        # The client gives an empty list both without an authorizer and without permission, so we ask about those.
        self.readable = AclOperation.DESCRIBE in allowed
        self._broker_settings: dict[str, str | None] = {}
        if AclOperation.DESCRIBE_CONFIGS in allowed:
            broker = ConfigResource(ResourceType.BROKER, str(cluster.nodes[0].id))
            (request,) = self._client.describe_configs([broker]).values()
            entries = admin.answer(request, "describe a broker's settings")
            self._broker_settings = {name: entry.value for name, entry in entries.items()}
        self.has_authorizer = bool(self._broker_settings.get(_AUTHORIZER, True))

    def existing(self, declared: Collection[str]) -> set[Acl]:
        """Return every ACL, with the declared principals under their declared names."""
        listed_as = {principal: {acl.principal for acl in self._list(principal)} for principal in declared}
        return under_declared_names(self._list(None), listed_as)

    def may_be_open(self, existing: Collection[Acl]) -> bool:
        """Return False only if the cluster is known to deny access to a resource that has no ACL."""
        if _AUTHORIZER in self._broker_settings:
            # A broker lists this setting only if it is set, and may withhold its value.
            return self._broker_settings.get(_ALLOW_EVERYONE, "false") != "false"
        unknown = Resource("TOPIC", f"duecourse-probe-{uuid.uuid4().hex}")
        try:
            self._admin.describe(unknown.name)
        except Declined as error:
            return error.code != KafkaError.TOPIC_AUTHORIZATION_FAILED or not has_no_acl(unknown, existing)
        return True

    def is_in_use(self, resource: Resource) -> bool:
        """Return whether a group exists, or a topic has ever had a record. True if the cluster will not say."""
        try:
            if resource.kind == "GROUP":
                listing = self._admin.answer(self._client.list_consumer_groups(), "list the consumer groups")
                return bool(listing.errors) or any(group.group_id == resource.name for group in listing.valid)
            description = self._admin.describe(resource.name)
            if description is None:
                return False
            latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
            ends = {TopicPartition(resource.name, each.id): latest for each in description.partitions}
            requests = self._client.list_offsets(ends).values()
            return any(self._admin.answer(each, f"list the offsets of {resource}").offset for each in requests)
        except Declined:
            return True

    def add(self, acls: Sequence[Acl]) -> None:
        """Add the ACLs in one request, so that the first on an open topic does not lock out those named next."""
        requests = self._client.create_acls([AclBinding(*_binding(acl)) for acl in acls])
        for acl, request in zip(acls, requests.values(), strict=True):
            self._admin.answer(request, f"add the ACL `{acl}`")

    def remove(self, acl: Acl) -> None:
        (request,) = self._client.delete_acls([AclBindingFilter(*_binding(acl))]).values()
        self._admin.answer(request, f"remove the ACL `{acl}`")

    def _list(self, principal: str | None) -> list[Acl]:
        wanted: tuple[Any, ...] = ("ANY", None, "ANY", principal, None, "ANY", "ANY")
        request = self._client.describe_acls(AclBindingFilter(*wanted))
        return [_acl(binding) for binding in self._admin.answer(request, "list the ACLs")]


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
