"""Who is making a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from schemas.vocabulary import Scope


@dataclass(frozen=True)
class Caller:
    actor: str
    tenants: Mapping[str, Scope] = field(default_factory=dict)  # empty for an operator, who may write in all
    is_operator: bool = False
    is_person: bool = False
    name: str | None = None  # a person's name, or a key's description
    expires_at: datetime | None = None
    run_id: str | None = None  # for a run token

    @property
    def tenant_id(self) -> str | None:
        """The caller's one tenant. None for an operator, and for a person with several."""
        return next(iter(self.tenants)) if len(self.tenants) == 1 else None

    @property
    def scope(self) -> Scope:
        """What the caller may do in all of its tenants."""
        return "read" if "read" in self.tenants.values() else "write"

    def may_see(self, tenant_id: str) -> bool:
        return self.is_operator or tenant_id in self.tenants

    def within(self, tenant_id: str) -> "Caller":
        """Return the caller as it is in one tenant that it may see."""
        return replace(self, tenants={tenant_id: self.tenants[tenant_id]}) if len(self.tenants) > 1 else self


ANONYMOUS = Caller("anonymous")
