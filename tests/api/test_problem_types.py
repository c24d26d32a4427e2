"""Every cause of a refusal has a type, which OpenAPI declares and the manual lists."""

import ast
import re
from typing import get_args

from schemas.api.problem_types import CAUSES_BY_STATUS, problem_type
from schemas.api.runs import RefusalView
from schemas.vocabulary import BlockedReason
from tests.support.api import T, document
from tests.support.processes import CHECKOUT

DAILY = {"recurrence": {"cron": "0 9 * * *"}}
STATUS_OF_ERROR = {
    "Unauthenticated": 401,
    "Forbidden": 403,
    "NotFound": 404,
    "Conflict": 409,
    "PreconditionFailed": 412,
    "TooManyRequests": 429,
    "Unavailable": 503,
}
# Raised only for commands that go straight to the database.
NOT_IN_THE_API = {"schedule_damaged"}


def errors_behind_the_api():
    """The place, status and `cause` argument of every error that the source makes."""
    for package in ("api", "operations", "storage", "decisions", "targets"):
        for path in (CHECKOUT / "scheduler" / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call) and (status := STATUS_OF_ERROR.get(ast.unparse(node.func))):
                    cause = next((keyword.value for keyword in node.keywords if keyword.arg == "cause"), None)
                    yield f"{path.name}:{node.lineno}", status, cause


def test_every_conflict_names_its_cause():
    assert [place for place, status, cause in errors_behind_the_api() if status == 409 and cause is None] == []


def test_every_cause_that_is_raised_is_declared_under_its_status():
    raised = {(status, cause.value) for _, status, cause in errors_behind_the_api() if isinstance(cause, ast.Constant)}
    computed = [*get_args(BlockedReason), *get_args(RefusalView.model_fields["cause"].annotation)]
    raised |= {(409, cause) for cause in computed}
    assert {cause for status, cause in raised if cause not in CAUSES_BY_STATUS[status]} == NOT_IN_THE_API


def test_the_manual_and_openapi_list_each_cause_once():
    declared = sorted((status, cause) for status, causes in CAUSES_BY_STATUS.items() for cause in causes)
    rows = re.findall(r"^\| (\d{3}) \| (.+?) \|", (CHECKOUT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted((int(status), cause) for status, cell in rows for cause in re.findall(r"`(\w+)`", cell)) == declared
    types = document()["components"]["schemas"]["ProblemType"]["enum"]
    assert sorted(types) == sorted(problem_type(cause) for _, cause in declared)


async def test_conflicts_can_be_told_apart_by_their_type(api):
    await api.put(T, {"quota_triggers": 1})
    await api.put(f"{T}/targets/hook", {"kind": "http", "endpoint": "http://127.0.0.1/", "verified": True})
    await api.put(f"{T}/schedules/job", {**DAILY, "target": "hook"})
    run = await api.post(f"{T}/schedules/job/run")
    refusals = {
        "quota_triggers": await api.put(f"{T}/schedules/another", DAILY),
        "target_in_use": await api.delete(f"{T}/targets/hook"),
        "run_open": await api.post(f"{T}/runs/{run['id']}/redrive"),
    }
    await api.put(f"{T}/status", {"status": "suspended"})
    refusals["tenant_suspended"] = await api.post(f"{T}/schedules/job/run")
    for cause, reply in refusals.items():
        assert (reply.status, reply.json["type"]) == (409, f"urn:duecourse:problem:{cause}")
