"""How far the topic of commands has been read, the ids that were seen, and the commands that were rejected."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from schemas.tables.base import Name, Time, key, metadata, optional, required, serial

# It is written with the commands' changes, so a crash or a restore never parts the two.
command_position = sa.Table(
    "command_position",
    metadata,
    key("topic_id", Name),  # a topic that is made again has a new id, and its offsets start afresh
    key("partition", sa.Integer),
    optional("fence", sa.Uuid),  # new at every write, and only the reader that knows it can make the next
    required("next_offset", sa.BigInteger, default="0"),
    # The tenants that are not applied up to `next_offset`, each with its own `offset`, `read_through` and `behind`.
    required("waiting", JSONB, default="'{}'"),
    required("lag", sa.BigInteger, default="0"),
    # These say which timers are held: see `scheduler.storage.timer_holds`.
    required("read_through", Time, default="'epoch'"),
    required("behind", sa.Boolean, default="true"),
    required("attended_at", Time, default="'epoch'"),
    required("advanced_at", Time, default="'epoch'"),
    required("heard_at", Time),
    required("released_through", Time, default="'epoch'"),
)

# The partitions from which a tenant's commands have come. Its timers wait for a backlog in any of them.
command_source = sa.Table("command_source", metadata, key("tenant_id", Name), key("partition", sa.Integer))

# Digests of the ids of applied commands. Each table takes them for 12 hours in turn, and is later emptied whole.
command_ids = [
    sa.Table(
        f"command_id_{number}",
        metadata,
        required("digest", sa.Uuid),
        required("seen_at", Time),
        sa.Index(f"command_id_{number}_by_digest", "digest"),
    )
    for number in range(4)
]

rejected_command = sa.Table(
    "rejected_command",
    metadata,
    serial("rejection_id"),
    optional("tenant_id", Name),  # as the record names it, so it may not exist
    # Only the newest of a list are kept. A tenant has a list of its own, and the unknown ones share the list ''.
    required("list", Name),
    required("number", sa.BigInteger),
    optional("command_id", sa.Text),
    optional("type", sa.Text),
    optional("schedule_name", Name),
    required("code", sa.Text),
    required("cause", sa.Text),
    required("topic", sa.Text),
    required("partition", sa.Integer),
    required("offset", sa.BigInteger),
    required("rejected_at", Time),
    sa.Index("rejected_command_by_tenant", "tenant_id", "rejection_id"),
    sa.Index("rejected_command_by_list", "list", "number"),
    sa.Index("rejected_command_by_age", "rejected_at"),
)

# These two say which rejected commands may be tried again: see `scheduler.commands.rejections`.
rejection_count = sa.Table(
    "rejection_count",
    metadata,
    key("digest", sa.Uuid),  # of a tenant and a schedule's name
    required("rejected", sa.BigInteger),
    required("superseded", sa.BigInteger),
    required("changed_at", Time),
    sa.Index("rejection_count_by_age", "changed_at"),
)

rejection_order = sa.Table(
    "rejection_order",
    metadata,
    key("digest", sa.Uuid),  # of those, and a command's `id` and `occurred_at`
    required("number", sa.BigInteger),
    required("rejected_at", Time),
    sa.Index("rejection_order_by_age", "rejected_at"),
)
