"""What a tenant may do, from its own row and the platform's projections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from schemas.vocabulary import BlockedReason

DEFAULT_CATCHUP_RATE_PCT = 25

BLOCKED_SENTENCES: dict[BlockedReason, str] = {
    "tenant_suspended": "the tenant is suspended",
    "not_entitled": "the tenant is not entitled to the scheduler",
    "quota_exceeded": "the tenant has exceeded its platform quota",
}


@dataclass(frozen=True, slots=True)
class TenantPolicy:
    """None means no limit, and 0 means none."""

    tenant_id: str
    blocked_reason: BlockedReason | None = None
    quota_triggers: int | None = None
    quota_dispatch_per_s: int | None = None
    quota_inflight: int | None = None
    catchup_rate_pct: int = DEFAULT_CATCHUP_RATE_PCT
    deleted: bool = False


def policy_of(
    tenant_id: str,
    deleted: bool,
    own_limits: Mapping[str, Any],
    entitled_limits: Mapping[str, Any],
    *,
    suspended: bool,
    enabled: bool,
    exceeded: bool,
) -> TenantPolicy:
    blocked_reason: BlockedReason | None = None
    if suspended or deleted:
        blocked_reason = "tenant_suspended"
    elif not enabled:
        blocked_reason = "not_entitled"
    elif exceeded:
        blocked_reason = "quota_exceeded"
    own_share = own_limits["catchup_rate_pct"]
    limits = {
        **own_limits,
        "catchup_rate_pct": DEFAULT_CATCHUP_RATE_PCT if own_share is None else own_share,
        **entitled_limits,
    }
    share = limits["catchup_rate_pct"]
    return TenantPolicy(
        tenant_id,
        blocked_reason,
        limits["quota_triggers"],
        limits["quota_dispatch_per_s"],
        limits["quota_inflight"],
        100 if share is None else share,
        deleted,
    )
