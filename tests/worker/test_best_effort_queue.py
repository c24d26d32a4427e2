from datetime import UTC, datetime

from scheduler.worker.best_effort_queue import BestEffortQueue, CompressedEvents
from schemas.events import BestEffortEvent


async def test_events_leave_at_once_unless_they_are_held_and_always_in_order():
    sent = []
    queue = BestEffortQueue(sent.extend)
    queue.send([0])
    queue.hold(0.02)
    queue.send(range(1, 2500))
    queue.hold(0)
    queue.send([2500])
    assert sent == [0]

    await queue.drain()
    queue.send([2501])
    assert sent == list(range(2502))


async def test_compressed_events_come_out_as_they_went_in():
    events = [BestEffortEvent("acme", b"%d" % n, ("worker", datetime.now(UTC)) if n % 2 else None) for n in range(2000)]
    sent = []
    queue = BestEffortQueue(sent.extend)
    queue.hold(0)
    queue.send(CompressedEvents(events))
    await queue.drain()
    queue.send(CompressedEvents(events))
    assert sent == events * 2
