"""Clients that public generators make from /openapi.json, used against the API."""

import asyncio
import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import T, document


async def run(folder, *command):
    done = await asyncio.to_thread(subprocess.run, command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
async def folder(api, tmp_path):
    (tmp_path / "openapi.json").write_text((await api.get("/openapi.json")).text)
    return tmp_path


def test_no_body_declares_a_default_for_a_generator_to_send():
    schemas = document()["components"]["schemas"]
    fields = [field for schema in schemas.values() for field in schema.get("properties", {}).values()]
    assert [field for field in fields if "default" in field] == []
    assert 'By default, `"latest"`.' in schemas["Definition"]["properties"]["missed_policy"]["description"]
    assert "UTC" not in schemas["SchedulePatch"]["properties"]["zone"]["description"]


async def test_a_generated_python_client_changes_only_the_fields_that_it_names(api, folder, monkeypatch):
    (folder / "config.json").write_text('{"post_hooks": []}')
    options = "--path openapi.json --config config.json --meta none --output-path generated --fail-on-warning"
    await run(folder, sys.executable, "-m", "openapi_python_client", "generate", *options.split())
    monkeypatch.syspath_prepend(folder)
    models = importlib.import_module("generated.models")
    client = importlib.import_module("generated").AuthenticatedClient(
        api.url, api.token, httpx_args={"trust_env": False}
    )

    async def call(operation, *path, **arguments):
        module = importlib.import_module(f"generated.api.{operation}")
        return await module.asyncio_detailed("acme", *path, client=client, **arguments)

    async with client:
        definition = models.Definition(
            recurrence=models.Recurrence(cron="0 9 * * *"), zone="Europe/Paris", attempt_budget=3, payload={"a": 1}
        )
        created = await call("schedules.put_schedule", "report", body=definition)
        patch = {"body": models.SchedulePatch(description="Sales"), "if_match": created.headers["ETag"]}
        patched = await call("schedules.patch_schedule", "report", **patch)
        assert patched.parsed.to_dict() == created.parsed.to_dict() | {"description": "Sales", "version": 2}
        assert (patched.parsed.zone, patched.parsed.attempt_budget) == ("Europe/Paris", 3)
        stale = await call("schedules.patch_schedule", "report", **patch)
        assert stale.parsed.type_ is models.ProblemType.URNDUECOURSEPROBLEMETAG_MISMATCH

        started = await call("run_actions.run_schedule", "report", body=models.RunNowBody())
        assert [each.id for each in (await call("runs.list_runs")).parsed.items] == [started.parsed.id]

        await api.put(T, {"quota_inflight": 7})
        entitlement = models.EntitlementBody(limits=models.Limits(quota_triggers=5))
        limits = (await call("tenants.put_entitlement", body=entitlement)).parsed.limits
        assert (limits.quota_triggers, limits.quota_inflight) == (5, 7)


async def test_a_generated_typescript_client_compiles_and_runs(api, folder):
    assert shutil.which("npm"), "this test needs Node.js 18 or later and npm: `apt-get install nodejs npm`"
    shutil.copytree(Path(__file__).with_name("typescript"), folder, dirs_exist_ok=True)
    await run(folder, "npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--prefer-offline")
    await run(folder, "node_modules/.bin/openapi-typescript", "openapi.json", "--output", "duecourse.ts")
    await run(folder, "node_modules/.bin/tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "use_client.ts")
    script = 'import {main} from "./use_client.js"; console.log(JSON.stringify(await main(...process.argv.slice(1))))'
    printed = await run(folder, "node", "--input-type=module", "--eval", script, api.url, api.token)
    assert json.loads(printed) == {
        "zone": "Europe/Paris",
        "budget": 3,
        "calendars": [],
        "description": "Sales",
        "stale": "urn:duecourse:problem:etag_mismatch",
        "reused": True,
    }
