"""The earlier revisions of calendars, and which revisions placed each schedule's runs."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from schemas.tables.base import Name, Time, key, metadata, optional, partial_index, required, serial

# A row of `calendar` comes here when it is edited or deleted.
calendar_revision = sa.Table(
    "calendar_revision",
    metadata,
    key("revision_id", sa.BigInteger),
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    required("partition_id", sa.SmallInteger),
    required("name", Name),
    required("content", JSONB),
    optional("description", sa.Text),
    required("revision", sa.Integer),
    required("created_at", Time),
    required("updated_at", Time),
    required("superseded_at", Time),  # it governs the instants up to and including this
    required("stored_bytes", sa.Integer),
    required("vacated", sa.Boolean, default="false"),  # every schedule has moved on to a later revision
    sa.Index("calendar_revision_by_name", "tenant_id", "name", "revision_id"),
    sa.Index("calendar_revision_by_age", "superseded_at"),
    partial_index("calendar_revision_to_vacate", "tenant_id", where="NOT vacated"),
)

# See `scheduler.decisions.scheduling.placement`.
trigger_placement = sa.Table(
    "trigger_placement",
    metadata,
    serial("placement_id"),
    required("trigger_id", sa.Uuid, sa.ForeignKey("trigger.trigger_id", ondelete="CASCADE")),
    required("version_id", sa.Uuid),
    optional("effective_at", Time),  # null if it begins with its version
    optional("replaced_at", Time),
    required("revision_ids", ARRAY(sa.BigInteger)),  # one for each of the version's calendars, if it moves runs
    required("carried", JSONB),
    sa.Index("trigger_placement_by_trigger", "trigger_id", "version_id", "placement_id"),
    partial_index("trigger_placement_by_age", "replaced_at", where="replaced_at IS NOT NULL"),
    *(
        sa.Index(f"trigger_placement_{name}", "revision_ids", postgresql_using="gin", postgresql_where=sa.text(where))
        for name, where in (("current", "replaced_at IS NULL"), ("replaced", "replaced_at IS NOT NULL"))
    ),
)
