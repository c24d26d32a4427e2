import os
import subprocess
import sys
from datetime import datetime
from importlib.resources import files
from itertools import pairwise
from zoneinfo import _zoneinfo

import pytest

from scheduler.recurrence import WallTime, load_zone, parse_moment, resolve_wall, zone_names
from schemas.errors import InvalidInput

moment = datetime.fromisoformat


def test_every_zone_loads_in_any_letter_case():
    assert {"US/Eastern", "Asia/Calcutta", "UTC"} < set(zone_names())
    assert [load_zone(name.swapcase()).key for name in zone_names()] == list(zone_names())


@pytest.mark.parametrize("name", ["PST", "UTC+2", "+02:00", "", "America", "../zones", "localtime", "Asia/To\u212ayo"])
def test_anything_else_is_not_a_zone(name):
    with pytest.raises(InvalidInput, match=r"^zone: .* is not an IANA time zone"):
        load_zone(name)


def test_zone_files_of_the_system_are_not_read_and_pydantic_is_not_loaded(tmp_path):
    (tmp_path / "UTC").write_bytes(files("tzdata").joinpath("zoneinfo/Etc/GMT+2").read_bytes())
    code = (
        "import sys; from scheduler.recurrence import load_zone;"
        "print(load_zone('UTC').utcoffset(None), 'pydantic' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONTZPATH": str(tmp_path)})
    assert printed.split() == [b"0:00:00", b"False"]


def test_clock_changes_are_as_short_and_as_far_apart_as_probing_needs():
    for name in zone_names():
        with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
            zone = _zoneinfo.ZoneInfo.from_file(file)
        offsets = [info.utcoff.total_seconds() for info in [zone._tti_before, *zone._ttinfos] if info]
        jumps = {at: new - old for at, (old, new) in zip(zone._trans_utc, pairwise(offsets), strict=True) if new != old}
        assert all(abs(jump) <= 86400 for jump in jumps.values()), name
        assert all(later - earlier > 3 * 86400 for earlier, later in pairwise(jumps)), name


@pytest.mark.parametrize(
    ("zone", "wall", "kind", "instants", "gap_end"),
    [
        ("America/New_York", "2026-03-08T03:00", "unique", ["2026-03-08T07:00Z"], None),
        ("America/New_York", "2026-03-08T02:00", "gap", ["2026-03-08T07:00Z"], "2026-03-08T07:00Z"),
        ("America/New_York", "2026-03-08T02:59:59", "gap", ["2026-03-08T07:59:59Z"], "2026-03-08T07:00Z"),
        ("America/New_York", "2026-11-01T01:30", "repeat", ["2026-11-01T05:30Z", "2026-11-01T06:30Z"], None),
        ("Pacific/Apia", "2011-12-30T12:00", "gap", ["2011-12-30T22:00Z"], "2011-12-30T10:00Z"),
    ],
)
def test_a_wall_time_is_resolved(zone, wall, kind, instants, gap_end):
    expected = WallTime(kind, tuple(map(moment, instants)), gap_end and moment(gap_end))
    assert resolve_wall(moment(wall), load_zone(zone)) == expected


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("2027-01-05T09:00:00+01:00", "2027-01-05T08:00:00+00:00"),
        ("2027-01-05t09:00:00.25z", "2027-01-05T09:00:00.250000+00:00"),
        ("2027-01-05 09:00", "2027-01-05T09:00:00"),
        ("20270105T090000-0530", "2027-01-05T14:30:00+00:00"),
    ],
)
def test_a_moment_is_utc_with_an_offset_and_naive_without(text, read):
    assert parse_moment(text, "since").isoformat() == read


@pytest.mark.parametrize("text", ["", "soon", "2027-01-05", "2027-01-05T09:00+01:75", "0001-01-01T00:00+01:00"])
def test_a_bad_moment_is_refused_under_its_field(text):
    with pytest.raises(InvalidInput, match=r"^since: .*date"):
        parse_moment(text, "since")
