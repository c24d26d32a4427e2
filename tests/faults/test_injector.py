"""What becomes of a run when a fault breaks, or the time is up."""

import math
from types import SimpleNamespace

from tests.faults.checks import course, violations
from tests.faults.history import Fault, History
from tests.faults.injector import Injector
from tests.faults.plans import Lane, Plan


async def proven(_rig, component, _random):
    return Fault("cut_connections", component, 0, 0, "it was seen")


async def breaking(_rig, _component, _random):
    raise TimeoutError("no chance came")


async def inject(lanes, faults, at_most_s=math.inf):
    history, said = History(), []
    await Injector(Plan(lanes, 1, 0, faults, 0, at_most_s), SimpleNamespace(turns={}), history, said.append).run()
    found = violations(history, [course.every_fault_took_effect, course.the_suite_did_all_its_work])
    return history, "\n".join(said), found


async def test_a_fault_that_breaks_is_named_at_once_does_not_count_and_fails_the_run_at_its_end():
    history, said, found = await inject([Lane("api", 0, once=[breaking]), Lane("relay", 0, [proven])], faults=2)

    assert sum(bool(fault.proof) for fault in history.faults) >= 2
    assert "api breaking: NO PROOF" in said
    assert "breaking of api" in found["every_fault_took_effect"][0]
    assert "no chance came" in found["the_suite_did_all_its_work"][0]


async def test_a_run_whose_time_is_up_stops_and_says_what_it_lacks():
    _, _, found = await inject([Lane("relay", 60, [proven])], faults=5, at_most_s=0)

    assert found["the_suite_did_all_its_work"] == ["the time was up, and the run still lacked some kinds of fault"]
