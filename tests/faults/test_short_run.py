"""A short run of the whole suite, on servers of its own."""

import asyncio

import pytest

from tests.faults.checks import describe, violations
from tests.faults.figures import figures
from tests.faults.plans import short_plan
from tests.faults.scenario import play


@pytest.mark.timeout(900)
def test_the_promises_hold_while_processes_and_servers_fail(tmp_path):
    history = asyncio.run(play(short_plan(), 1, tmp_path, print))
    print(figures(history))

    found = violations(history)
    assert not found, f"{describe(found)}\nThe logs and the history are in {tmp_path}"
    assert {(fault.component, fault.kind) for fault in history.faults} >= {
        ("worker", "sigkill_before_instant"),
        ("worker", "sigstop_in_transaction"),
        ("worker", "lost_commit_reply"),
        ("relay", "sigkill"),
        ("commands", "sigkill"),
        ("commands", "sigstop_in_transaction"),
        ("commands", "lost_commit_reply"),
        ("postgres", "crash"),
        ("postgres", "failover"),
        ("postgres", "clock_step"),
        ("tenant", "costly_tenant"),
        ("settings", "wrong_key"),
        ("kafka", "outage"),
    }
    assert {run.action for run in history.runs if run.state == "succeeded"} == {"event", "http", "queue", "exec"}
    acknowledged = {write.kind for write in history.writes if write.acknowledged}
    assert acknowledged >= {"put", "pause", "resume", "delete", "run", "backfill", "redrive"}
    assert history.dead_letters
    assert history.reports
    assert any(history.usage.values())
    assert history.projected
    assert history.blocks
    assert history.rejections
    assert len(history.commands) > len({command.id for command in history.commands})
