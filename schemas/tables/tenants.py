"""Tenants, their keys and the record of what they did."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from schemas.tables.base import Name, Texts, Time, key, metadata, one_of, optional, partial_index, required, serial
from schemas.vocabulary import Scope

# Its row lock orders all API writes of one tenant. A deleted tenant stays as a tombstone.
tenant = sa.Table(
    "tenant",
    metadata,
    key("tenant_id", Name),
    required("partition_id", sa.SmallInteger),
    optional("quota_triggers", sa.BigInteger),
    optional("quota_dispatch_per_s", sa.BigInteger),
    optional("quota_inflight", sa.BigInteger),
    optional("catchup_rate_pct", sa.SmallInteger),
    optional("admin_emails", Texts),
    required("granted_topics", Texts, default="'{}'"),
    required("granted_commands", Texts, default="'{}'"),
    required("granted_hosts", Texts, default="'{}'"),
    # True from the first schedule paused for a suspension until the last is resumed.
    required("has_suspension_pauses", sa.Boolean, default="false"),
    required("created_at", Time, default="now()"),
    optional("deleted_at", Time),
    optional("purged_at", Time),
    partial_index("tenant_with_suspension_pauses", "partition_id", where="has_suspension_pauses"),
    partial_index("tenant_to_purge", "partition_id", where="deleted_at IS NOT NULL AND purged_at IS NULL"),
)

api_key = sa.Table(
    "api_key",
    metadata,
    key("key_id", Name),
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    required("key_hash", sa.LargeBinary),
    one_of("scope", Scope),
    optional("description", sa.Text),
    required("created_at", Time),
    optional("expires_at", Time),
    partial_index("api_key_by_expiry", "expires_at", where="expires_at IS NOT NULL"),
    sa.Index("api_key_by_hash", "key_hash", unique=True),
    sa.Index("api_key_by_tenant", "tenant_id", "key_id"),
)

# The names of people, and the descriptions of keys that are gone.
actor_name = sa.Table(
    "actor_name",
    metadata,
    key("actor", Name),
    optional("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),  # null for a person
    required("name", sa.Text),
    required("saved_at", Time),
    sa.Index("actor_name_by_tenant", "tenant_id"),
    sa.Index("actor_name_by_age", "saved_at"),
)

person_session = sa.Table(
    "person_session",
    metadata,
    key("token_hash", sa.LargeBinary),
    required("actor", Name),
    required("name", sa.Text),
    required("claims", JSONB),
    optional("refresh_token", sa.LargeBinary),  # encrypted with the session's token, not with the secret keys
    required("vouched_until", Time),
    required("expires_at", Time),
    optional("renewing_until", Time),
    sa.Index("person_session_by_actor", "actor"),
    sa.Index("person_session_by_expiry", "expires_at"),
)

audit_entry = sa.Table(
    "audit_entry",
    metadata,
    serial("audit_id"),
    # Null in the installation's own entries. It has no foreign key: a tenant that only the platform knows has no row.
    optional("tenant_id", Name),
    required("actor", sa.Text),
    required("action", sa.Text),
    optional("subject", sa.Text),
    optional("trigger_id", sa.Uuid),
    optional("prior_value", JSONB(none_as_null=True)),
    optional("detail", JSONB(none_as_null=True)),
    required("at", Time),
    sa.Index("audit_entry_by_tenant", "tenant_id", "audit_id"),
    sa.Index("audit_entry_by_actor", "actor", "tenant_id", "audit_id"),
    sa.Index("audit_entry_by_time", "at", postgresql_using="brin"),
    partial_index("audit_entry_by_trigger", "trigger_id", "audit_id", where="trigger_id IS NOT NULL"),
)

idempotency_key = sa.Table(
    "idempotency_key",
    metadata,
    key("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    key("key", Name),
    required("fingerprint", sa.LargeBinary),
    required("status", sa.SmallInteger),
    required("response", sa.Text),
    required("created_at", Time),
    sa.Index("idempotency_key_by_age", "created_at"),
)
