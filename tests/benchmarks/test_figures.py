from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from scheduler.ids import new_trigger_id, run_id
from scheduler.recurrence import parse
from tests.benchmarks import rules
from tests.benchmarks.figures import Outcome, Receipt, Row, growth, merged, percentile, tally
from tests.benchmarks.plot import lateness_svg
from tests.benchmarks.report import Results

NINE = datetime(2027, 1, 5, 9, tzinfo=UTC)


def test_merged_runs_keep_every_fault_and_the_highest_peak():
    def run(rate, lost, peak):
        return Outcome([Row("rate", rate), Row("lost", lost, "", "exactly", 0), Row("peak memory", peak)])

    rows = merged([run(30, 0, 90), run(10, 2, 260), run(20, 0, 80)]).rows
    assert [(row.value, row.runs) for row in rows] == [(20, [30, 10, 20]), (2, [0, 2, 0]), (260, [90, 260, 80])]


def test_a_tally_counts_missed_doubled_and_unexpected_runs_and_times_the_first_copy():
    once, twice, lost, stray = (run_id(new_trigger_id("acme"), NINE, 0) for _ in range(4))
    arrivals = [(twice, 9), (once, 1), (twice, 2), (stray, 5)]
    figures = tally([Receipt(run, NINE.timestamp() + late) for run, late in arrivals], {once, twice, lost})
    assert (figures["missed"], figures["doubled"], figures["unexpected"]) == (1, 1, 1)
    assert (figures["max_ms"], figures["per_s"]) == (2000, 1)


@pytest.mark.parametrize(("share", "expected"), [(0, 1), (0.07, 7), (0.5, 50), (0.99, 99), (1, 100)])
def test_a_percentile_is_one_of_the_values(share, expected):
    assert percentile(range(100, 0, -1), share) == expected


def test_a_row_is_met_or_short_only_if_it_has_a_target():
    rows = [Row("a", 10, "", "at least", 10), Row("b", 50, "", "under", 50), Row("c", 1)]
    assert [row.verdict for row in rows] == ["met", "short", ""]


def test_growth_ignores_the_warm_up():
    assert growth([1, 1, 8, 8, 8, 8, 8, 8]) == 1
    assert growth([1, 1, 2, 2, 3, 3, 4, 4]) == 2


@pytest.mark.parametrize("instant", [NINE, datetime(2027, 10, 31, 1, 30, 7, tzinfo=UTC)])
def test_over_a_thousand_different_rules_name_the_instant_of_a_burst(instant):
    chosen = rules.due_together(int(instant.timestamp()))
    assert len({(rule.cron, rule.zone) for rule in chosen}) >= 1000
    before = instant - timedelta(minutes=10)
    assert {parse({"cron": rule.cron}, rule.zone).next_after(before) for rule in chosen} == {instant}


def test_the_results_of_one_case_leave_the_others(tmp_path):
    for case, value in (("burst", 1), ("lone", 2), ("burst", 3)):
        Results(tmp_path).keep(case, Outcome([Row("rate", value)]), {})
    assert {case: kept["rows"][0]["value"] for case, kept in Results(tmp_path).cases.items()} == {"burst": 3, "lone": 2}


def test_the_plot_has_a_line_for_each_scheduler():
    svg = ElementTree.fromstring(lateness_svg("A & B", {"A": [[0, 0], [1, 1]], "B": [[0.5, 0], [20, 1]]}))
    assert len(svg.findall("{http://www.w3.org/2000/svg}polyline")) == 2
