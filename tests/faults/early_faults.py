"""Faults of a worker whose transaction has decided a burst, and waits for the instant to commit."""

import asyncio
import signal
import time

from tests.faults.history import Fault
from tests.faults.role_faults import CHANCE_WITHIN_S, end, stay_frozen

# The transactions on these connections that have written runs, and hold many due rows of one instant that lay ahead.
_EARLY = """
SELECT a.client_port, count(*), date_part('epoch', d.next_instant)
  FROM pg_stat_activity a JOIN due_index_row d ON d.xmax = a.backend_xid AND d.next_instant > a.xact_start
 WHERE a.client_port = ANY(%s)
   AND a.pid IN (SELECT pid FROM pg_locks WHERE relation = 'fire'::regclass AND mode = 'RowExclusiveLock')
 GROUP BY a.client_port, d.next_instant HAVING count(*) >= 50
"""


async def kill_before_instant(rig, role, _random):
    member, began, proof = await _stop_in_early_transaction(rig)
    if not member:
        return Fault("sigkill_before_instant", role, began, began, "")
    fault = await end(rig, member, "sigkill_before_instant", signal.SIGKILL)
    return fault._replace(began=began, proof=fault.proof and f"{proof}, and {fault.proof}")


async def freeze_before_instant(rig, role, random):
    member, began, proof = await _stop_in_early_transaction(rig)
    if not member:
        return Fault("sigstop_before_instant", role, began, began, "")
    return await stay_frozen(rig, member, "sigstop_before_instant", began, proof, random)


async def freeze_past_instant(rig, role, random):
    """For less than a lease, so that the worker wakes after the instant with its transaction still open."""
    member, began, proof = await _stop_in_early_transaction(rig)
    if member:
        try:
            await asyncio.sleep(random.uniform(1, 3))
        finally:
            member.serve.send_signal(signal.SIGCONT)
    return Fault("sigstop_past_instant", role, began, time.time(), proof)


async def _stop_in_early_transaction(rig):
    """Return the worker, when it was stopped, and the proof. There is no worker if the chance never came."""
    workers, deadline = rig.members["worker"], time.monotonic() + CHANCE_WITHIN_S
    for member in workers:
        await member.revive()
    while time.monotonic() < deadline:
        # Instants are whole seconds, and such a transaction begins a fraction of a second before one.
        await asyncio.sleep(max(0.02, 0.6 - time.time() % 1))
        by_port = {link.client_port: member for member in workers for link in member.proxy.links if link.in_transaction}
        if not by_port or not (found := await rig.query(_EARLY, list(by_port))):
            continue
        port = found[0][0]
        by_port[port].serve.send_signal(signal.SIGSTOP)
        stopped_at = time.time()
        for _, rows, instant in await rig.query(_EARLY, [port]):
            if stopped_at < instant:
                proof = f"it was stopped {instant - stopped_at:.2f} s before an instant, with {rows} of its rows locked"
                return by_port[port], stopped_at, proof
        by_port[port].serve.send_signal(signal.SIGCONT)
    return None, time.time(), ""
