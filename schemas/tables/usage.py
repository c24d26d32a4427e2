"""How many runs each tenant had on each day. `scheduler.storage.usage` says how the three tables work together."""

from typing import Any

import sqlalchemy as sa

from schemas.tables.base import Name, key, metadata, required, serial

COUNTS = ("succeeded", "failed", "skipped", "attempts", "cancelled", "unknown")


def _counts() -> list[sa.Column[Any]]:
    return [required(name, sa.BigInteger, default="0") for name in COUNTS]


usage_day = sa.Table(
    "usage_day",
    metadata,
    key("tenant_id", Name),
    key("day", sa.Date),
    *_counts(),
    sa.Index("usage_day_by_day", "day", "tenant_id"),
)

# What is still to be added to `usage_day`. A count may be negative.
usage_change = sa.Table(
    "usage_change", metadata, serial("id"), required("tenant_id", Name), required("day", sa.Date), *_counts()
)

# The days of history that were written before usage was kept, until they have been counted.
uncounted_day = sa.Table(
    "uncounted_day",
    metadata,
    key("day", sa.Date),
    required("counted_through", Name, default="''"),  # a tenant's id
)
