from datetime import UTC, datetime

import pytest

from streams.offsets import PartitionOffsets, RecentEnds, Stalls, plan_resumption


@pytest.mark.parametrize(
    ("first", "committed", "stored", "offset", "expired"),
    [
        pytest.param(0, None, None, 0, 0, id="the first start on a whole topic"),
        pytest.param(40, None, None, 40, 40, id="the first start on an old topic"),
        pytest.param(0, 70, 70, 70, 0, id="a restart"),
        pytest.param(0, 60, 70, 60, 0, id="a rewind, or a crash before the commit"),
        pytest.param(0, 70, 30, 30, 0, id="a restored database"),
        pytest.param(40, 70, None, 40, 40, id="a fresh database"),
        pytest.param(40, None, 70, 40, 0, id="a deleted group"),
        pytest.param(40, 30, 30, 40, 10, id="retention passed us"),
        pytest.param(40, 30, None, 40, 40, id="retention passed the group"),
        pytest.param(40, 70, 25, 40, 15, id="a backup older than retention"),
        pytest.param(40, 30, 40, 40, 0, id="retention passed only the commit"),
        pytest.param(0, 150, 150, 0, 0, id="a log that was cut short"),
    ],
)
def test_reading_resumes_where_nothing_is_missed(first, committed, stored, offset, expired):
    assert plan_resumption(PartitionOffsets(first, 100, committed), stored) == (offset, expired)


def test_a_group_is_current_at_the_last_time_whose_ends_it_reached_in_every_partition():
    early, late = datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 2, tzinfo=UTC)
    horizon = RecentEnds()
    horizon.note(early, {0: 5, 1: 0})
    horizon.note(late, {0: 9, 1: 1})
    assert horizon.current_at({0: 4, 1: 1}) is None
    assert horizon.current_at({0: 9}) == early
    assert horizon.current_at({0: 9, 1: 1}) == late


def test_a_stall_lasts_while_one_partition_stands_still_with_records_waiting():
    stalls = Stalls()
    assert stalls.longest({0: 1, 1: 1}, {0: 1, 1: 1}, now=0) == 0
    assert stalls.longest({0: 1, 1: 1}, {0: 9, 1: 9}, now=100) == 0
    assert stalls.longest({0: 5, 1: 1}, {0: 9, 1: 9}, now=130) == 30
    assert stalls.longest({0: 6, 1: 2}, {0: 9, 1: 9}, now=160) == 0
