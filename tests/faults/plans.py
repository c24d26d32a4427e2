"""Which faults a run injects. Lanes go side by side, each on its own component, so faults of different ones overlap."""

import math
from dataclasses import dataclass, field

from tests.faults import early_faults as early
from tests.faults import role_faults as roles
from tests.faults import server_faults as servers
from tests.faults.costly_tenant import costly_tenant
from tests.faults.failover import fail_over
from tests.faults.installation_faults import start_with_wrong_key, step_clock


@dataclass(frozen=True)
class Lane:
    """Injects `first`, then `once` and `again` in a seeded order, then `again` in new orders while more are needed."""

    component: str
    every_s: float  # the time from one fault's start to the next's, on average
    again: list = field(default_factory=list)
    once: list = field(default_factory=list)
    first: list = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """It goes on until each lane has injected each of its faults, and both counts are reached, or the time is up."""

    lanes: list
    brokers: int
    rate: int
    faults: int = 0
    runs: int = 0
    at_most_s: float = math.inf


def short_plan():
    lanes = [
        # In the workers' lane, because a crash or a failover would free a frozen worker's locks for it.
        Lane(
            "worker",
            0.5,
            # No worker decides early soon after a restart of Postgres. The freeze is last, while the rest recovers.
            first=[early.kill_before_instant, servers.crash_postgres, fail_over, roles.lose_commit_reply],
            once=[roles.freeze_in_transaction],
        ),
        Lane("relay", 1, once=[roles.kill, roles.lose_commit_reply]),
        Lane("commands", 1, once=[roles.kill, roles.freeze_in_transaction, roles.lose_commit_reply]),
        Lane("api", 3, once=[roles.lose_commit_reply, roles.terminate]),
        Lane("postgres", 4, once=[servers.cut_all_connections]),
        Lane("kafka", 3, once=[servers.kafka_outage(8)]),
        Lane("tenant", 1, once=[costly_tenant]),
        Lane("settings", 10, once=[start_with_wrong_key]),
        Lane("clock", 30, once=[step_clock]),  # after Kafka's outage, in which the tick must be seen to go on
    ]
    return Plan(lanes, brokers=1, rate=20)


def long_plan(faults, runs, rate, outage_s, at_most_s):
    """It injects about 35 faults a minute. A restart costs much CPU, and those of servers hold up all the work."""
    of_any = [roles.kill, roles.terminate, roles.freeze, roles.cut_connections]
    of_writers = [*of_any, roles.freeze_in_transaction, roles.cut_connections, *2 * [roles.lose_commit_reply]]
    of_early_ticks = [early.kill_before_instant, early.freeze_before_instant, early.freeze_past_instant]
    of_brokers = [servers.kill_broker, servers.freeze_broker, servers.lose_leader]
    lanes = [
        Lane("worker", 8, [*of_writers, roles.freeze_in_transaction, roles.lose_commit_reply, *of_early_ticks]),
        Lane("relay", 6, of_writers),
        Lane("api", 6.5, of_writers),
        Lane("commands", 8, of_writers),
        Lane("streams", 22, of_any),
        Lane("postgres", 45, [servers.crash_postgres, servers.cut_all_connections, fail_over, step_clock]),
        Lane("tenant", 180, [costly_tenant]),
        Lane("settings", 60, [start_with_wrong_key]),
        Lane("kafka", 65, of_brokers, once=[servers.kafka_outage(outage_s), servers.roll_brokers]),
        Lane("roles", 150, once=[roles.rolling_restart]),
    ]
    return Plan(lanes, brokers=3, rate=rate, faults=faults, runs=runs, at_most_s=at_most_s)
