import random

from relay.marks import Horizon, Marks
from relay.rota import REST_S, Rota, Share


def test_a_mark_never_passes_a_row_that_waits_or_is_yet_to_commit():
    for seed in range(30):
        chance, horizon, marks = random.Random(seed), Horizon(), Marks()
        last_id, uncommitted, visible = 0, {}, set()
        for _ in range(400):
            step = chance.choice(["write", "commit", "relay", "observe", "scan"])
            if step == "write":
                last_id += 1
                uncommitted[f"writer of {last_id}"] = last_id
            elif step == "commit" and uncommitted:
                visible.add(uncommitted.pop(chance.choice(list(uncommitted))))
            elif step == "relay" and visible:
                visible.remove(min(visible))
            elif step == "observe":
                horizon.observe(last_id, frozenset(uncommitted))
            elif step == "scan":
                marks.advance(horizon.settled, {0: min(visible)} if visible else {})
            assert marks.by_shard[0] < min([*visible, *uncommitted.values(), last_id + 1])


def test_the_horizon_moves_on_although_some_writer_is_always_open():
    horizon = Horizon()
    horizon.observe(10, frozenset("a"))
    horizon.observe(20, frozenset("b"))
    assert horizon.settled == 10
    horizon.observe(30, frozenset("bc"))
    assert horizon.settled == 10
    horizon.observe(40, frozenset("c"))
    assert horizon.settled == 20


def test_every_busy_shard_is_served_within_two_batches():
    rota, served = Rota(), []
    for _ in range(2):
        candidates, most = rota.choose(range(32), now=0)
        rota.delivered(candidates[:most])
        served += candidates[:most]
    assert sorted(served) == list(range(32))


def test_batches_shrink_after_a_time_out_and_grow_back():
    rota = Rota()
    full = rota.share([0])
    rota.timed_out([0])
    assert rota.share([0]) == Share(full.rows // 4, full.size // 4)
    rota.delivered([0])
    rota.delivered([0])
    assert rota.share([0]) == full


def test_a_refused_shard_rests_and_is_forgotten_when_its_rows_are_gone():
    rota = Rota()
    rota.refused([1, 2], "too large", now=0)
    assert rota.choose([1, 2], now=0) == ([1, 2], 1)
    rota.refused([1], "too large", now=0)
    rota.refused([1], "too large", now=0)
    rota.delivered([2])
    assert rota.choose([1, 2], now=1) == ([2], 16)
    assert rota.choose([1], now=REST_S) == ([1], 1)
    assert rota.refusals == {1: "too large"}
    rota.choose([], now=REST_S)
    assert rota.refusals == {}
