"""What the stream agents make of `platform-events`."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from schemas.tables.base import Name, Texts, Time, key, metadata, one_of, optional, partial_index, required, serial
from schemas.vocabulary import BlockedReason, Status, Verdict

tenant_status = sa.Table(
    "tenant_status",
    metadata,
    key("tenant_id", Name),
    one_of("status", Status),
    optional("reason", sa.Text),
    required("occurred_at", Time),
    # Postgres keeps microseconds and the platform sends nanoseconds: these are the last three digits.
    required("occurred_at_nanos", sa.SmallInteger, default="0"),
    optional("admin_emails", Texts),
    optional("admin_emails_at", Time),
    required("admin_emails_at_nanos", sa.SmallInteger, default="0"),
    required("updated_at", Time, default="now()"),
    partial_index("tenant_status_suspended", "tenant_id", where="status <> 'active'"),
)

tenant_entitlement = sa.Table(
    "tenant_entitlement",
    metadata,
    key("tenant_id", Name),
    optional("entitlement_version", sa.BigInteger),  # null until the first snapshot
    required("enabled", sa.Boolean, default="true"),
    # A limit that is left out is the tenant row's, while a null one means no limit: so this is a JSON object.
    required("limits", sa.JSON, default="'{}'"),
    one_of("verdict", Verdict, nullable=True),
    optional("verdict_version", sa.BigInteger),
    optional("verdict_reason", sa.Text),
    optional("verdict_at", Time),
    required("verdict_at_nanos", sa.SmallInteger, default="0"),
    required("updated_at", Time, default="now()"),
)

# Conditions on a row of `tenant_entitlement`. An entitlement of a higher version supersedes a verdict.
VERDICT_IN_FORCE = """tenant_entitlement.verdict_version
    >= coalesce(tenant_entitlement.entitlement_version, tenant_entitlement.verdict_version)"""
QUOTA_EXCEEDED = f"(tenant_entitlement.verdict = 'exceeded' AND {VERDICT_IN_FORCE})"
ENTITLEMENT_BLOCKS = f"(NOT tenant_entitlement.enabled OR {QUOTA_EXCEEDED})"

# Whoever writes one of the two projections keeps this in step, with `RECORD_BLOCK`.
tenant_block = sa.Table(
    "tenant_block",
    metadata,
    serial("id"),
    required("tenant_id", Name),
    one_of("cause", BlockedReason),
    required("began_at", Time),  # This and the next are the platform's times.
    optional("ended_at", Time),  # null while it is in force
    required("held_from", Time),  # This and the next say when the service stored them, and so held work back.
    optional("held_until", Time),
    partial_index("tenant_block_in_force", "tenant_id", "cause", where="ended_at IS NULL", unique=True),
    sa.Index("tenant_block_by_end", "tenant_id", "held_until"),
)


class BlockState(NamedTuple):
    """Whether a cause blocks a tenant from a time on. With `now`, these are the parameters of `RECORD_BLOCK`."""

    tenant_id: str
    cause: BlockedReason
    blocks: bool
    since: datetime


# It does nothing if the block is in that state already. An end that is dated before the start is taken to be now.
RECORD_BLOCK = """
    WITH ended AS (UPDATE tenant_block SET held_until = greatest(held_from, %(now)s),
                          ended_at = CASE WHEN %(since)s >= began_at THEN %(since)s ELSE greatest(began_at, %(now)s) END
                    WHERE tenant_id = %(tenant_id)s AND cause = %(cause)s AND ended_at IS NULL AND NOT %(blocks)s)
    INSERT INTO tenant_block (tenant_id, cause, began_at, held_from)
    SELECT %(tenant_id)s, %(cause)s, %(since)s, greatest(%(since)s, %(now)s) WHERE %(blocks)s ON CONFLICT DO NOTHING"""

rejected_event = sa.Table(
    "rejected_event",
    metadata,
    serial("id"),
    required("consumer_group", sa.Text),
    required("topic", sa.Text),
    required("partition", sa.Integer),
    required("offset", sa.BigInteger),
    required("reason", sa.Text),
    optional("value", sa.LargeBinary),
    required("rejected_at", Time, default="now()"),
    sa.Index("rejected_event_once", "topic", "partition", "offset", unique=True),
)

projection_progress = sa.Table(
    "projection_progress",
    metadata,
    key("consumer_group", Name),
    optional("current_at", Time),  # every record published before this time has been applied
    required("lag", sa.BigInteger, default="0"),
    required("expired_records", sa.BigInteger, default="0"),
    required("checked_at", Time, default="now()"),
)

# How far this database has read. It is written with the projections, so a restore moves both back together.
projection_position = sa.Table(
    "projection_position",
    metadata,
    key("consumer_group", Name),
    key("topic", Name),
    key("topic_id", Name),  # a topic that is made again has a new id, and its offsets start afresh
    key("partition", sa.Integer),
    required("next_offset", sa.BigInteger),
)
