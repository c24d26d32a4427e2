"""What an operator has at hand: the API of a running process, the manual, a shell and Postgres's own programs."""

import asyncio
import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psycopg

from scheduler.localstack.programs import Programs
from tests.support.api import Api, T
from tests.support.processes import CHECKOUT, TOKEN, environment, service_settings
from tests.support.waiting import eventually

YEARLY = {"cron": "0 0 1 1 *"}
EVERY_SECOND = {"every": "PT1S"}


def settings_for(database_url, kafka_servers, topics, **more):
    """With consumer groups of their own, and targets allowed on loopback."""
    own = {"group_prefix": f"test-{uuid.uuid4().hex[:12]}", "egress_allow": "127.0.0.1/32"}
    return service_settings(database_url, kafka_servers, topics, **own, **more)


@asynccontextmanager
async def api_of(process):
    async with aiohttp.ClientSession(process.url) as session:
        yield Api(session, resources=None, token=TOKEN)


async def created(api, path, body):
    reply = await api.put(path, body)
    assert reply.status == 201, reply.text
    return reply.json


async def run_now(api, schedule):
    """Gives the new run's path."""
    return f"{T}/runs/{(await api.post(f'{T}/schedules/{schedule}/run', {}))['id']}"


async def reaches(api, run_path, state):
    run = {}

    async def has_state():
        run.update((await api.get(run_path)).json)
        return run["state"] == state

    await eventually(has_state, what=lambda: f"the state {state} of {run}")
    return run


async def outbox_drained(api):
    async def is_empty():
        return not (await api.get("/v1/overview"))["outbox"]["size"]

    await eventually(is_empty)


async def all_ready(*processes):
    for process in processes:
        await asyncio.to_thread(process.wait_ready)


def log_entries(process):
    """It fails on a line that is not JSON."""
    return [json.loads(line) for line in process.log().splitlines()]


def only_line(result):
    """Of a command that must have failed."""
    assert result.returncode == 1, result.stdout + result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr.strip()


def page(name):
    return (CHECKOUT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, heading, language):
    """The code blocks of one section of a page."""
    section = page(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(f"```{language}\n(.*?)```", section, re.DOTALL)
    assert found, f"{name} has no {language} block under {heading}"
    return found


def postgres_programs(database_url):
    """Of the server's own version, since an older `pg_dump` refuses it."""
    with psycopg.connect(database_url) as connection:
        return Programs().postgres(major=connection.info.server_version // 10000)


def shell(script, settings, folder):
    """Gives its output. `duecourse` and Postgres's programs are on its path."""
    env = environment(settings)
    programs = [Path(sys.executable).parent, postgres_programs(settings["DUECOURSE_DATABASE_URL"]), env["PATH"]]
    env["PATH"] = os.pathsep.join(map(str, programs))
    result = subprocess.run(["sh", "-ec", script], env=env, cwd=folder, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout
