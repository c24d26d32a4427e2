"""Faults of Duecourse's own processes. Each does its harm, looks for proof of it, and lets the process come back."""

import asyncio
import signal
import time

import psutil

from schemas.placement import PARTITIONS
from tests.faults.history import Fault
from tests.faults.rig import PATIENCE_S, ROLES
from tests.support.waiting import eventually

LEASE_S = 8
# A relay opens no transaction while Kafka is down, so a fault may have to wait out the long outage.
CHANCE_WITHIN_S = 400
_GIVE_UP_TAKEOVER_S = 45


async def kill(rig, role, random):
    return await end(rig, await _victim(rig, role, random), "sigkill", signal.SIGKILL)


async def terminate(rig, role, random):
    return await end(rig, await _victim(rig, role, random), "sigterm", signal.SIGTERM)


async def freeze(rig, role, random):
    member = await _victim(rig, role, random)
    began = time.time()
    member.serve.send_signal(signal.SIGSTOP)
    return await stay_frozen(rig, member, "sigstop", began, "the kernel showed it stopped", random)


async def freeze_in_transaction(rig, role, random):
    member = await _victim(rig, role, random)
    began = time.time()
    try:
        async with asyncio.timeout(CHANCE_WITHIN_S):
            while True:
                link = await member.proxy.in_transaction(
                    lambda: member.serve.send_signal(signal.SIGSTOP), random.randrange(16)
                )
                began = time.time()
                if held := await _transactions(rig, [link]):
                    break
                member.serve.send_signal(signal.SIGCONT)  # it held no lock yet
    except TimeoutError:
        member.serve.send_signal(signal.SIGCONT)
        return Fault("sigstop_in_transaction", role, began, time.time(), "")
    _, state, statement = held[0]
    proof = f"pg_stat_activity showed it {state}, with locks, at: {' '.join(statement.split())[:60]}"
    return await stay_frozen(rig, member, "sigstop_in_transaction", began, proof, random)


async def lose_commit_reply(rig, role, random):
    member = await _victim(rig, role, random)
    try:
        await asyncio.wait_for(member.proxy.lose_commit_reply(), CHANCE_WITHIN_S)
        proof = "the proxy dropped Postgres's COMMIT of a transaction that wrote"
    except TimeoutError:
        proof = ""
    return Fault("lost_commit_reply", role, time.time(), time.time(), proof)


async def cut_connections(rig, role, random):
    member = await _victim(rig, role, random)
    await eventually(lambda: member.proxy.links, PATIENCE_S)
    cut = member.proxy.cut()
    return Fault("cut_connections", role, time.time(), time.time(), f"the proxy cut {cut} connections" if cut else "")


async def rolling_restart(rig, _component, _random):
    began = time.time()
    replaced = 0
    for role in ROLES:
        async with rig.turns[role]:
            for member in rig.members[role]:
                await member.revive()
                replaced += await member.end(signal.SIGTERM) is not None
                await member.start()
    proof = f"all {replaced} processes ended and came back" if replaced == len(rig.everyone) else ""
    return Fault("rolling_restart", "roles", began, time.time(), proof)


async def _victim(rig, role, random):
    """One of the pair. A worker must have partitions to lose."""
    for member in rig.members[role]:
        await member.revive()
    member = random.choice(rig.members[role])
    if role == "worker":
        await eventually(lambda: _leased(rig, member, "="), PATIENCE_S, what="a worker to be given partitions")
    return member


async def _leased(rig, member, comparison):
    """Counts the partitions in force that are, or are not, this process's. An owner's id holds its pid."""
    rows = f"partition_lease WHERE expires_at > now() AND split_part(owner_id, ':', 2) {comparison} %s"
    return await rig.count(rows, str(member.serve.pid))


async def _transactions(rig, links):
    """Those on these connections that have written or locked a row."""
    sql = """SELECT backend_xid::text, state, query FROM pg_stat_activity
              WHERE client_port = ANY(%s) AND xact_start IS NOT NULL AND backend_xid IS NOT NULL"""
    return await rig.query(sql, [link.client_port for link in links])


async def _takeover(rig, member):
    """When it no longer held a lock and, for a worker, the other held every partition. None if that never came."""
    deadline = time.monotonic() + _GIVE_UP_TAKEOVER_S
    while time.monotonic() < deadline:
        moved = member.role != "worker" or await _leased(rig, member, "<>") == PARTITIONS
        if moved and not await _transactions(rig, list(member.proxy.links)):
            return time.time()
        await asyncio.sleep(0.1)
    return None


async def end(rig, member, kind, number):
    began = time.time()
    was_running = member.serve.running
    status, taken_over_at = await asyncio.gather(member.end(number), _takeover(rig, member))
    await member.start()
    proof = f"it ended with status {status}" if was_running and (number != signal.SIGKILL or status == -number) else ""
    return Fault(kind, member.role, began, time.time(), proof, taken_over_at)


async def stay_frozen(rig, member, kind, began, proof, random):
    """For longer than a lease, and until its work has been taken over."""
    try:
        taken_over_at = await _takeover(rig, member)
        await asyncio.sleep(began + LEASE_S + random.uniform(1, 3) - time.time())
        stopped = psutil.Process(member.serve.pid).status() == psutil.STATUS_STOPPED
    finally:
        member.serve.send_signal(signal.SIGCONT)
    return Fault(kind, member.role, began, time.time(), proof if stopped else "", taken_over_at)
