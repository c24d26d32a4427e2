"""Per-second schedules that show how late on-time runs are while something else goes on."""

import math
import time
import uuid
from itertools import count, islice

from schemas.placement import partition_of, shard_of
from tests.benchmarks import population, rules
from tests.benchmarks.figures import tally
from tests.benchmarks.population import Members
from tests.support.waiting import wait_until

_WARM_UP_S = 1
_DECIDED = """SELECT bool_and(next_instant > to_timestamp(%s)) FROM due_index_row WHERE trigger_id = ANY(%s::uuid[])"""


def quiet_tenants(loud):
    """Groups of tenants, by what they share with the loud one."""

    def some(number, shares):
        names = (f"quiet-{index}" for index in count())
        wanted = (n for n in names if (partition_of(n) == partition_of(loud), shard_of(n) == shard_of(loud)) == shares)
        return list(islice(wanted, number))

    return {
        "other tenants": some(20, (False, False)),
        "in the same partition": some(5, (True, False)),
        "in the same outbox shard": some(5, (False, True)),
    }


class Probes:
    """One schedule for each tenant of the groups. They are running when this returns."""

    def __init__(self, stack, groups, *, to_target=False):
        self._stack = stack
        self._group_of = [group for group, tenants in groups.items() for _ in tenants]
        tenants = [tenant for members in groups.values() for tenant in members]
        self._members = Members(f"probe-{uuid.uuid4().hex[:8]}", len(tenants))
        population.store(stack.conn, self._members.cohort, len(tenants), tenants, to_target=to_target)
        self._armed = stack.armer.arm(self._members, 0.5, rules.every_second)
        time.sleep(max(0, self._armed.instant + _WARM_UP_S - time.time()))

    def finish(self):
        """Stops them, once all their instants so far are out."""
        stack, through = self._stack, math.ceil(time.time())
        ids = [trigger for trigger, _ in self._armed.firsts]
        wait_until(lambda: stack.value(_DECIDED, through, ids), 120)
        waiting = "SELECT EXISTS (SELECT FROM open_run WHERE trigger_id = ANY(%s::uuid[]))"
        wait_until(lambda: not stack.value(waiting, ids), 120)
        stack.armer.disarm(self._members)
        stack.drain()
        stack.consumer.wait_until_quiet()

    def figures(self, receipts, windows):
        """By group, for the instants within the windows, each a pair of times."""
        instants = {s for first, last in windows for s in range(math.ceil(first), math.ceil(last) + 1)}
        found = {}
        for group in dict.fromkeys(self._group_of):
            ids = {trigger for (trigger, _), of in zip(self._armed.firsts, self._group_of, strict=True) if of == group}
            expected = {f"run_{trigger}{instant:09x}0" for trigger in ids for instant in instants}
            found[group] = tally([r for r in receipts if r.trigger_hex in ids and r.instant in instants], expected)
        return found
