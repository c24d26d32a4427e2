import random

from relay.batch_rotation import BETWEEN_REFUSALS_S, RETRY_REFUSED_S, BatchRotation, Share
from relay.low_water_marks import LowWaterMarks, SettledIds, Slice

ONE, TWO, ACME = Slice(1), Slice(2), Slice(1, "acme")


def test_a_mark_never_passes_a_row_that_waits_or_is_yet_to_commit_while_tenants_are_separated_and_rejoin():
    def slice_of(row):
        own = Slice(0, tenants[row])
        return own if own in marks.by_slice else Slice(0)

    for seed in range(30):
        chance, horizon, marks = random.Random(seed), SettledIds(), LowWaterMarks()
        last_id, uncommitted, visible, tenants = 0, {}, set(), {}
        for _ in range(400):
            step = chance.choice(["write", "commit", "relay", "observe", "scan", "separate"])
            if step == "write":
                last_id += 1
                uncommitted[f"writer of {last_id}"] = last_id
                tenants[last_id] = chance.choice("abc")
            elif step == "commit" and uncommitted:
                visible.add(uncommitted.pop(chance.choice(list(uncommitted))))
            elif step == "relay" and visible:
                visible.remove(chance.choice(list(visible)))
            elif step == "observe":
                horizon.observe(last_id, frozenset(uncommitted))
            elif step == "scan":
                marks.advance(horizon.settled, {slice_of(row): row for row in sorted(visible, reverse=True)})
            elif step == "separate":
                marks.separate(0, chance.choice("abc"), most=2)
            assert len(marks.separated_tenants()) <= 2
            assert max(marks.by_slice.values()) <= last_id
            assert all(marks.by_slice[slice_of(row)] < row for row in [*visible, *uncommitted.values()])


def test_the_horizon_moves_on_although_some_writer_is_always_open():
    horizon = SettledIds()
    horizon.observe(10, frozenset("a"))
    horizon.observe(20, frozenset("b"))
    assert horizon.settled == 10
    horizon.observe(30, frozenset("bc"))
    assert horizon.settled == 10
    horizon.observe(40, frozenset("c"))
    assert horizon.settled == 20


def test_every_busy_shard_is_served_within_two_batches():
    rotation, served = BatchRotation(), []
    for _ in range(2):
        candidates, most = rotation.choose(LowWaterMarks().by_slice, now=0)
        rotation.delivered(candidates[:most])
        served += candidates[:most]
    assert sorted(each.shard for each in served) == list(range(32))


def test_batches_shrink_after_a_time_out_and_grow_back():
    rotation = BatchRotation()
    full = rotation.share([ONE])
    rotation.timed_out([ONE])
    assert rotation.share([ONE]) == Share(full.rows // 4, full.size // 4)
    rotation.delivered([ONE])
    rotation.delivered([ONE])
    assert rotation.share([ONE]) == full


def test_the_slices_of_a_refused_batch_go_alone_until_their_shares_have_grown_back():
    rotation = BatchRotation()
    rotation.batch_refused([ONE, TWO], ACME, now=0)
    assert rotation.choose([ONE, TWO, ACME], now=0) == ([ONE, TWO], 1)
    rows = []
    for _ in range(5):
        rows.append(rotation.share([ONE]).rows)
        rotation.delivered([ONE])
    assert rows == [1, 4, 16, 64, 4096]


def test_a_refused_row_rests_and_is_forgotten_when_it_is_gone():
    rotation = BatchRotation()
    rotation.row_refused(ACME, "too large", now=0)
    rotation.delivered([ONE])
    assert rotation.choose([ONE, ACME], now=1) == ([ONE], 16)
    assert rotation.choose([ACME], now=RETRY_REFUSED_S) == ([ACME], 1)
    assert rotation.refusals == {ACME: "too large"}
    rotation.choose([], now=RETRY_REFUSED_S)
    assert rotation.refusals == {}


def test_however_many_rows_are_refused_they_are_tried_again_one_a_second():
    rotation, refused = BatchRotation(), [Slice(1, tenant) for tenant in "abc"]
    for each in refused:
        rotation.row_refused(each, "too large", now=0)
    rotation.row_refused(refused[0], "too large", now=RETRY_REFUSED_S)
    assert rotation.choose(refused, now=RETRY_REFUSED_S)[0] == []
    assert rotation.choose(refused, now=RETRY_REFUSED_S + BETWEEN_REFUSALS_S) == (refused[1:], 1)
