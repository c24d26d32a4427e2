"""For which causes a row of a projection blocks its tenant."""

from collections.abc import Mapping
from typing import Any

from schemas.vocabulary import BlockedReason


def of_status(row: Mapping[str, Any]) -> dict[BlockedReason, bool]:
    return {"tenant_suspended": row["status"] != "active"}


def of_entitlement(row: Mapping[str, Any]) -> dict[BlockedReason, bool]:
    """Return whether each cause holds. It must agree with `ENTITLEMENT_BLOCKS`. A new row lacks some columns."""
    exceeded = row.get("verdict") == "exceeded" and row["verdict_version"] >= (row.get("entitlement_version") or 0)
    return {"not_entitled": not row.get("enabled", True), "quota_exceeded": exceeded}
