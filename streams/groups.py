"""The two consumer groups, and which events each projects."""

from dataclasses import dataclass

from schemas.platform_events import Kind


@dataclass(frozen=True)
class Group:
    name: str
    kinds: frozenset[Kind]
    # Both groups read every record, but a record whose type cannot be told is kept only once.
    keeps_typeless: bool


def consumer_groups(prefix: str) -> tuple[Group, Group]:
    statuses: frozenset[Kind] = frozenset(["provisioned", "activated", "suspended", "deleted"])
    return (
        Group(f"{prefix}-tenant-status", statuses, keeps_typeless=True),
        Group(f"{prefix}-entitlements", frozenset(["entitlements", "verdict"]), keeps_typeless=False),
    )
