"""Telling damaged schedules from a faulty worker, when most of a batch cannot be decided."""

import logging
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial

from scheduler.operations.transactions import Transaction
from scheduler.storage import due_index, versions
from scheduler.storage.keep_alive import pacer_for
from scheduler.worker.capabilities import Capabilities

log = logging.getLogger(__name__)

_MIN_FAILURES = 3  # fewer say nothing about the worker


async def is_worker_at_fault(
    tx: Transaction, capabilities: Capabilities, batch: Collection[str], faults: Mapping[str, str]
) -> bool:
    """Whether the worker is to blame for these faults, which are by schedule id. If so, it must pause nothing.

    It tries a sample of other schedules. If it can decide most of those, the failed ones are damaged.
    """
    if capabilities.fault:
        return True
    if 2 * len(faults) <= len(batch):
        return False
    now = await tx.now()
    sample = await due_index.sample_versions(tx.conn, other_than=batch)
    failed = [version_id for version_id in sample if not await _can_decide(tx, version_id, now)]
    if len(faults) + len(failed) < _MIN_FAILURES or (sample and 2 * len(failed) <= len(sample)):
        return False
    cause = f"this worker cannot decide most schedules, and pauses none of them: {next(iter(faults.values()))}"
    capabilities.note_fault(cause)
    log.error(cause, extra={"batch": len(batch), "failed": len(faults)})
    return True


async def _can_decide(tx: Transaction, version_id: str, now: datetime) -> bool:
    loaded = await versions.load(tx.conn, [version_id])
    try:
        version = loaded[version_id]
        await pacer_for(tx.conn, version.tenant_id).run(partial(version.spec.next_after, now))
    except Exception:
        return False
    return True
