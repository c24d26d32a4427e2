"""The operator's rules, which turn what a provider says of a person into a role."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from schemas.api.base import Name
from schemas.vocabulary import NAME_PATTERN, Scope

TENANT = "{tenant}"
_PLACEHOLDERS = {TENANT: "(?P<tenant>.+)", "*": ".*"}


class Rule(BaseModel):
    """Gives `role` to whoever has `value` among the values of `claim`."""

    model_config = ConfigDict(extra="forbid")

    claim: str = Field(min_length=1, max_length=1024)
    value: str = Field(min_length=1, max_length=1024)
    role: Literal["operator", "write", "read"]
    tenants: list[Name] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_its_tenants(self) -> Self:
        if self.value.count("*") + self.value.count(TENANT) > 1:
            raise ValueError(f"value may have one * or one {TENANT}, and no more")
        sources = bool(self.tenants) + (TENANT in self.value)
        if self.role == "operator" and sources:
            raise ValueError("the role operator holds in all tenants, so it takes none")
        if self.role != "operator" and sources != 1:
            raise ValueError(f"the role {self.role} needs either tenants, or {TENANT} in its value")
        return self

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        parts = re.split(r"(\{tenant\}|\*)", self.value)
        flags = re.IGNORECASE | re.ASCII if self.claim == "email" else 0
        return re.compile("".join(_PLACEHOLDERS.get(part) or re.escape(part) for part in parts), flags)


class Rights(NamedTuple):
    is_operator: bool
    tenants: dict[str, Scope]  # empty for an operator


def rights_of(rules: Iterable[Rule], values: Mapping[str, Iterable[str]]) -> Rights:
    """Return the most that any rule gives. `values` has the values of each claim."""
    tenants: dict[str, Scope] = {}
    for rule in rules:
        for match in filter(None, map(rule.pattern.fullmatch, values.get(rule.claim, ()))):
            if rule.role == "operator":
                return Rights(True, {})
            for tenant in rule.tenants or [match["tenant"]]:
                if re.fullmatch(NAME_PATTERN, tenant) and tenants.get(tenant) != "write":
                    tenants[tenant] = rule.role
    return Rights(False, dict(sorted(tenants.items())))
