"""Peak memory under the loads that could swell it."""

import time

import psycopg

from schemas.vocabulary import MAX_PAYLOAD_BYTES
from tests.benchmarks import population, rules
from tests.benchmarks.figures import Outcome, Row, each_run_apart, soundness_row, tally
from tests.benchmarks.listeners import Listener, receive
from tests.benchmarks.million import SPREAD
from tests.benchmarks.population import TENANTS, Armed, Members
from tests.benchmarks.stack import running

_OVERDUE_S = 600


@each_run_apart
def payloads(bench):
    """Memory with 256 KiB payloads: 1,000 events due at once, and then 500 webhooks."""
    events, hooks = Members("event", bench.scaled(1000)), Members("hook", bench.scaled(500))
    with bench.empty_database() as (url, conn), Listener(receive) as receiver:
        population.add_targets(conn, TENANTS[: hooks.count], receiver.address)
        population.store(conn, events.cohort, events.count, payload_bytes=MAX_PAYLOAD_BYTES)
        population.store(conn, hooks.cohort, hooks.count, payload_bytes=MAX_PAYLOAD_BYTES, to_target=True)
        with running(bench, url) as stack:
            stack.armer.s_per_row = 1 / 250  # each new version copies its payload
            as_events = stack.burst(events, 2)
            armed = stack.armer.arm(hooks, 2)
            receiver.wait_for(hooks.count, armed.instant)
            as_hooks, health = tally(receiver.take(), armed.run_ids()), stack.health_rows()
    rates = [Row("events", as_events["per_s"], "/s"), Row("webhooks", as_hooks["per_s"], "/s")]
    note = f"{events.count:,} events and {hooks.count:,} webhooks."
    return Outcome([*health, *rates, soundness_row([as_events, as_hooks])], [note])


@each_run_apart
def overdue(bench):
    """Memory when the service starts with 200,000 schedules ten minutes overdue."""
    # The bursts take every third schedule from 0, so these have no later version.
    members, instant = Members(SPREAD, bench.scaled(200_000), first=1, stride=3), int(time.time()) - _OVERDUE_S
    with psycopg.connect(bench.million, autocommit=True) as conn:
        firsts = population.edit(conn, members, rules.due_together(instant), rules.moment(instant - 1))
    began = time.time()
    with running(bench, bench.million) as stack:
        stack.consumer.wait_for(members.count, time.time())
        stack.drain()
        receipts, health = stack.consumer.take(), stack.health_rows()
    figures = tally(receipts, Armed(instant, 0, 0, firsts).run_ids())
    rate = members.count / (max(receipt.at for receipt in receipts) - began)
    rows = [*health, Row("caught up, counted from the processes' launch", rate, "/s"), soundness_row([figures])]
    return Outcome(rows, [f"{members.count:,} overdue."])
