"""The metrics and the log of a real process, and the alert rules that rest on them."""

import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from scheduler.recurrence import TZDATA_VERSION
from schemas.placement import PARTITIONS
from tests.operations.operating import log_entries, page

RULES = [rule for group in yaml.safe_load(page("alerts.yml"))["groups"] for rule in group["rules"]]
SAFE_LABELS = {"origin", "state", "cause", "kind", "result", "le", "loop", "group", "reason", "destination"}
BUILD_LABELS = {"version", "tzdata_version"}


@pytest.fixture(scope="module")
def families(aftermath):
    ours = (each for each in text_string_to_metric_families(aftermath.metrics) if each.name.startswith("duecourse_"))
    return [family for family in ours if not family.name.endswith("_created")]


@pytest.fixture(scope="module")
def values(families):
    """`values(name, **labels)` lists the values of the series that match."""
    samples = [sample for family in families for sample in family.samples]

    def matching(name, **labels):
        return [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]

    return matching


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("runs_total", {"origin": "sched", "state": "succeeded", "cause": ""}, 2),
        ("runs_total", {"origin": "manual", "state": "succeeded"}, 2),
        ("runs_total", {"state": "failed", "cause": "rejected"}, 1),
        ("runs_total", {"state": "failed", "cause": "attempts_exhausted"}, 2),
        ("runs_total", {"state": "skipped", "cause": "missed"}, 0),
        ("attempts_total", {"kind": "http", "result": "connection_error"}, 2),
        ("attempts_total", {"kind": "exec", "result": "exit_status"}, 1),
        ("dead_letters_total", {}, 3),
        ("dispatch_held", {}, 0),
        ("best_effort_dropped_total", {}, 0),
        ("platform_events_rejected_total", {}, 1),
        ("owned_partitions", {}, PARTITIONS),
        ("unowned_partitions", {}, 0),
        ("build_info", {"tzdata_version": TZDATA_VERSION}, 1),
    ],
)
def test_the_metrics_count_what_happened(values, name, labels, expected):
    found = values(f"duecourse_{name}", **labels)
    assert found and sum(found) == expected


def test_delays_ages_and_lags_are_reported(values):
    assert values("duecourse_dispatch_delay_seconds_count")[0] >= 2
    assert len(values("duecourse_oldest_due_age_seconds")) == len(values("duecourse_outbox_oldest_age_seconds")) == 1
    assert len(values("duecourse_projection_lag")) == 2


def test_every_loop_of_every_role_reports_its_last_success(values):
    for loop in ("api", "leases", "tick", "dispatch", "record", "retention", "relay", "streams"):
        assert values("duecourse_loop_last_success_timestamp_seconds", loop=loop)[0] > 1e9


def test_no_label_names_a_tenant_or_a_schedule(aftermath, families):
    assert {label for family in families for each in family.samples for label in each.labels} <= (
        SAFE_LABELS | BUILD_LABELS
    )
    assert "acme" not in aftermath.metrics


def test_the_runbook_lists_exactly_the_metrics_that_exist(families):
    exposed = {family.name + ("_total" if family.type == "counter" else "") for family in families}
    assert set(re.findall(r"^\| `(duecourse_\w+)", page("runbook.md"), re.MULTILINE)) == exposed


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_selects_series_that_exist_and_has_its_remedy_in_the_runbook(values, rule):
    selectors = re.findall(r"(duecourse_\w+)(?:{(.*?)})?", rule["expr"])
    assert selectors
    for name, matchers in selectors:
        assert values(name), name
        for label, choices in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            assert all(values(name, **{label: choice}) for choice in choices.split("|")), (name, label, choices)
    assert f"| `{rule['alert']}` |" in page("runbook.md")


def test_every_line_of_the_log_is_a_json_object(aftermath):
    entries = log_entries(aftermath.process)
    assert all(entry.keys() >= {"time", "level", "logger", "message"} for entry in entries)
    assert {entry["logger"].partition(".")[0] for entry in entries} >= {"scheduler", "relay", "streams"}
