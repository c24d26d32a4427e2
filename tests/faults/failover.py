"""The loss of the primary, and a failover to a synchronous standby, as the manual advises."""

import asyncio
import time

from scheduler.localstack.ports import is_free
from tests.faults.history import Fault
from tests.faults.rig import PATIENCE_S, in_threads
from tests.support.standby import Standby, ask, configure
from tests.support.waiting import wait_until

_TIMELINE = "SELECT substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)"
_SYNCHRONOUS = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"


async def fail_over(rig, _component, random):
    """The proxies then lead to the standby, as a moved address would. The old primary never comes back."""
    primary = rig.postgres
    standby = Standby(rig.folder / f"postgres-{len(rig.postgres_servers)}", primary)
    rig.postgres_servers.append(standby)
    await in_threads(lambda: _follow_synchronously(standby))
    timeline = await asyncio.to_thread(ask, primary, _TIMELINE)

    began = time.time()
    await in_threads(primary.kill)
    # For a while, the processes reach only a server that is read-only.
    rig.use_postgres(standby)
    await asyncio.sleep(random.uniform(0.5, 3))
    await in_threads(standby.promote)
    ended = time.time()

    promoted = await asyncio.to_thread(ask, standby, _TIMELINE)
    proof = f"the primary's port was closed, and its standby went on from timeline {timeline} to {promoted}"
    took_effect = is_free(primary.port) and promoted > timeline
    await in_threads(lambda: rig.discard(primary))
    return Fault("failover", "postgres", began, ended, proof if took_effect else "")


def _follow_synchronously(standby):
    standby.start()
    configure(standby.primary, "synchronous_standby_names", "*")
    wait_until(lambda: ask(standby.primary, _SYNCHRONOUS), PATIENCE_S)
    standby.catch_up()
