"""Tenants, their keys and their audit trail."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from schemas.api.base import Body, Name, Timestamp
from schemas.api.views import Time, View
from schemas.vocabulary import MAX_ADMIN_EMAILS, BlockedReason, Scope, Status, Verdict

Quota = Annotated[int, Field(ge=0, lt=2**63)]
Email = Annotated[str, StringConstraints(pattern=r"^[^@\s]+@[^@\s]+$", max_length=320)]
Emails = Annotated[list[Email], Field(max_length=MAX_ADMIN_EMAILS)]
Topic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Limits(Body):
    """Null is unlimited; 0 allows nothing."""

    quota_triggers: Quota | None = None
    quota_dispatch_per_s: Quota | None = None
    quota_inflight: Quota | None = None
    catchup_rate_pct: int | None = Field(None, ge=0, le=100, description="On a tenant, null means 25.")


class Grants(Body):
    topics: list[Topic] = Field(default_factory=list, max_length=1000)
    commands: list[Name] = Field(default_factory=list, max_length=1000)
    hosts: list[Annotated[str, StringConstraints(min_length=1, max_length=300)]] = Field(
        default_factory=list,
        max_length=1000,
        description="`http` targets on these need no challenge: `HOST` on any port, `HOST:PORT` or `*.DOMAIN`.",
    )


class TenantBody(Limits):
    admin_emails: Emails | None = Field(None, description="If there are any, they win over the platform's.")
    grants: Grants = Field(default_factory=Grants)


class StatusBody(Body):
    status: Status
    reason: str | None = Field(None, max_length=1024)
    occurred_at: Timestamp | None = Field(
        None, description="When a suspension begins or ends. Older platform events are ignored. By default, now."
    )


class EntitlementBody(Body):
    entitlement_version: Quota | None = Field(None, description="By default, the stored one.")
    enabled: bool = True
    limits: Limits = Field(default_factory=Limits, description="A limit that is left out is the tenant's own.")
    verdict: Verdict | None = None
    reason: str | None = Field(None, max_length=1024, description="The reason for the verdict.")


class EntitlementView(View):
    entitlement_version: int | None
    enabled: bool
    limits: dict[str, int | None]
    verdict: Verdict | None = Field(description="The verdict in force.")
    reason: str | None


class GrantsView(Grants, View):
    """The topics, commands and hosts that the tenant's targets may use."""


class LimitsView(Limits, View):
    """Null is unlimited; 0 allows nothing."""


class UseView(View):
    schedules: int = Field(description="Those that count toward `quota_triggers`.")
    in_flight: int
    pending: int


class TenantSummary(View):
    id: str
    admin_emails: list[str] = Field(description="The operator's, else the platform's.")
    operator_admin_emails: list[str] | None
    quota_triggers: int | None
    quota_dispatch_per_s: int | None
    quota_inflight: int | None
    catchup_rate_pct: int | None
    grants: GrantsView
    status: Status
    status_reason: str | None
    entitlement: EntitlementView
    limits: LimitsView = Field(description="The limits in force.")
    barred: BlockedReason | None = Field(description="Why nothing runs, if so.")
    created_at: Time | None = Field(description="Null while only the platform knows the tenant.")


class TenantView(TenantSummary):
    use: UseView


class KeyBody(Body):
    scope: Scope = "write"
    description: str | None = Field(None, max_length=1024, description="The audit trail names the key by this.")
    expires_at: Timestamp | None = Field(None, description="By default never, or when the key that asks expires.")


class KeyView(View):
    id: str
    scope: Scope
    description: str | None
    created_at: Time
    expires_at: Time | None
    expired: bool


class NewKeyView(KeyView):
    key: str = Field(description="The bearer token. It is shown only once.")


class IdentityView(View):
    operator: bool
    actor: str
    name: str | None = Field(description="The person's name, or the key's description.")
    tenant: str | None = Field(description="Null for an operator, and for a person with several tenants.")
    scope: Scope = Field(description="With several tenants, `write` only if it holds in each.")
    tenants: dict[str, Scope] = Field(description="What the caller may do in each tenant. Empty for an operator.")
    expires_at: Time | None = Field(description="When the token stops working.")


class AuditView(View):
    id: int
    at: Time
    actor: str
    actor_name: str | None = Field(description="The person's name, or the key's description.")
    action: str
    subject: str | None
    schedule_id: str | None
    prior_value: Any
    detail: Any
