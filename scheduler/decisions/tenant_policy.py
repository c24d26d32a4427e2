"""What a tenant may do, given the operator's settings and the platform's status and entitlement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from schemas.vocabulary import BlockedReason, Status

DEFAULT_CATCHUP_RATE_PCT = 25

BLOCKED_SENTENCES: dict[BlockedReason, str] = {
    "tenant_suspended": "the tenant is suspended",
    "not_entitled": "the tenant is not entitled to the scheduler",
    "quota_exceeded": "the tenant has exceeded its platform quota",
}


@dataclass(frozen=True, slots=True)
class TenantPolicy:
    """Why a tenant is blocked, if it is, and the quotas in force. A quota of None is unlimited; 0 allows nothing."""

    tenant_id: str
    blocked_reason: BlockedReason | None = None
    quota_triggers: int | None = None
    quota_dispatch_per_s: int | None = None
    quota_inflight: int | None = None
    catchup_rate_pct: int = DEFAULT_CATCHUP_RATE_PCT
    deleted: bool = False  # by the operator, so that its data is purged
    offboarded: bool = False  # deleted by the platform: it is blocked as by a suspension, and its keys are refused


class PolicyInputs(NamedTuple):
    """What the operator and the platform have said about a tenant."""

    tenant_id: str
    deleted: bool
    status: Status
    entitled: bool
    quota_exceeded: bool
    entitled_limits: Mapping[str, int | None]
    quota_triggers: int | None  # This and the next three are the operator's.
    quota_dispatch_per_s: int | None
    quota_inflight: int | None
    catchup_rate_pct: int | None


def policy_of(tenant: PolicyInputs) -> TenantPolicy:
    """Return the tenant's policy. A limit that the entitlement names wins over the operator's, even if it is None."""
    blocked_reason: BlockedReason | None = None
    if tenant.status != "active" or tenant.deleted:
        blocked_reason = "tenant_suspended"
    elif not tenant.entitled:
        blocked_reason = "not_entitled"
    elif tenant.quota_exceeded:
        blocked_reason = "quota_exceeded"
    limit = tenant.entitled_limits.get
    own_pct = DEFAULT_CATCHUP_RATE_PCT if tenant.catchup_rate_pct is None else tenant.catchup_rate_pct
    catchup_pct = limit("catchup_rate_pct", own_pct)
    return TenantPolicy(
        tenant_id=tenant.tenant_id,
        blocked_reason=blocked_reason,
        quota_triggers=limit("quota_triggers", tenant.quota_triggers),
        quota_dispatch_per_s=limit("quota_dispatch_per_s", tenant.quota_dispatch_per_s),
        quota_inflight=limit("quota_inflight", tenant.quota_inflight),
        catchup_rate_pct=100 if catchup_pct is None else catchup_pct,
        deleted=tenant.deleted,
        offboarded=tenant.status == "deleted",
    )
