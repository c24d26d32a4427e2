"""Where a tenant's work lives. Stored rows depend on these numbers, so they never change."""

import zlib

PARTITIONS = 64
OUTBOX_SHARDS = 32

# LISTEN/NOTIFY channels. A notification is only ever a hint on top of polling.
OUTBOX_CHANNEL = "duecourse_outbox"
WORK_CHANNEL = "duecourse_work"


def tenant_hash(tenant_id: str) -> int:
    return zlib.crc32(tenant_id.encode())


def partition_of(tenant_id: str) -> int:
    return tenant_hash(tenant_id) % PARTITIONS


def shard_of(tenant_id: str) -> int:
    """Uses other bits than the partition, so that tenants who share the one rarely share the other."""
    return tenant_hash(tenant_id) // PARTITIONS % OUTBOX_SHARDS
