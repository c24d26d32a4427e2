from scheduler.worker.best_effort_queue import BestEffortQueue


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
