"""The tables through which processes meet."""

import sqlalchemy as sa

from schemas.tables.base import Name, Texts, Time, key, metadata, one_of, optional, required, serial
from schemas.vocabulary import OutboxDestination

partition_lease = sa.Table(
    "partition_lease",
    metadata,
    key("partition_id", sa.SmallInteger),
    optional("owner_id", sa.Text),
    required("expires_at", Time, default="'epoch'"),
    required("epsilon_ms_at_grant", sa.Integer, default="0"),
)

# The live workers, from which each works out its share of the partitions.
worker = sa.Table(
    "worker",
    metadata,
    key("owner_id", Name),
    required("tzdata_version", sa.Text),
    required("started_at", Time),
    required("expires_at", Time),
    required("active", sa.Boolean, default="true"),  # false while it leaves its share to the others
    required("abilities", Texts, default="'{}'"),  # its egress ranges and commands
)

outbox = sa.Table(
    "outbox",
    metadata,
    required("shard", sa.SmallInteger),
    sa.Column("id", sa.BigInteger, sa.Identity(), nullable=False),
    required("tenant_id", Name),
    one_of("destination", OutboxDestination),
    required("body", sa.Text),
    required("created_at", Time, default="clock_timestamp()"),
    sa.PrimaryKeyConstraint("shard", "id"),
)

outbox_shard = sa.Table("outbox_shard", metadata, key("shard", sa.SmallInteger))

# The tenants that have so much in the outbox that they may not save or resume schedules. The lease owner keeps it.
outbox_overflow = sa.Table(
    "outbox_overflow", metadata, key("tenant_id", Name), required("partition_id", sa.SmallInteger)
)

# Best-effort events recorded by the API, left for the lease owner to send.
announcement = sa.Table(
    "announcement",
    metadata,
    serial("id"),
    required("partition_id", sa.SmallInteger),
    required("tenant_id", Name),
    required("body", sa.Text),
    # For a success: who sent the run's start, and when.
    optional("started_by", sa.Text),
    optional("started_at", Time),
)

# A switch is on while its row exists.
service_switch = sa.Table(
    "service_switch",
    metadata,
    key("name", Name),
    required("since", Time, default="now()"),
)
