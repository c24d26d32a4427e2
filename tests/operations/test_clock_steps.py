"""The database's clock steps under real processes."""

import asyncio
import json
import signal
import urllib.request
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from scheduler.localstack.ports import HOST, free_port
from scheduler.storage import stalled_sessions
from scheduler.storage.database import Database
from scheduler.storage.schema import migrate
from schemas.kafka import Topics
from tests.operations.operating import EVERY_SECOND, all_ready, api_of, created, reaches, run_now, settings_for
from tests.streams.rig import query
from tests.support.api import T
from tests.support.faketime import postgres_on_fake_clock
from tests.support.processes import http_status, run_duecourse
from tests.support.waiting import eventually

DAY_S = 86_400
YEAR_S = 365 * DAY_S


@pytest.fixture(scope="module")
def server():
    with postgres_on_fake_clock() as started:
        yield started


@pytest.fixture
def clock(server):
    yield server[1]
    server[1].set_ahead(0)


@pytest.fixture
def url(server):
    made = server[0].create_database(f"test_{uuid.uuid4().hex}")
    migrate(made)
    return made


@pytest.fixture
def settings(url):
    return settings_for(url, f"{HOST}:{free_port()}", Topics())


def count(url, rows):
    return query(url, f"SELECT count(*) FROM {rows}")[0]["count"]


async def beats_again(url):
    since = query(url, "SELECT now()")[0]["now"]
    await eventually(lambda: count(url, f"fire WHERE state = 'succeeded' AND scheduled_instant > '{since}'"))


async def stands_still(url, worker):
    await eventually(lambda: count(url, "clock_state WHERE step_s IS NOT NULL"))  # A process stops before it records.
    await eventually(lambda: http_status(f"{worker.url}/readyz") == 503)
    await eventually(lambda: not count(url, "partition_lease WHERE expires_at > now()"))


def metrics_of(process):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{process.url}/metrics") as answer:
        return dict(line.rsplit(" ", 1) for line in answer.read().decode().splitlines())


def clock_actions(url):
    rows = query(url, "SELECT action, actor FROM audit_entry WHERE action LIKE 'clock.%%' ORDER BY audit_id")
    return [f"{row['action']} by {row['actor']}" for row in rows]


async def test_a_year_ahead_and_back_raises_the_alarm_and_does_no_damage(url, settings, clock, serve):
    front, worker = serve("api", settings, wait=False), serve("worker", settings, wait=False)
    await all_ready(front, worker)
    async with api_of(front) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/beat", {"recurrence": EVERY_SECOND})
        in_an_hour = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0).isoformat()
        await created(api, f"{T}/schedules/once", {"recurrence": {"at": in_an_hour}})
        await created(api, f"{T}/schedules/job", {"recurrence": {"at": in_an_hour}, "completion": "reported"})
        transaction = await run_now(api, "job")
        await reaches(api, transaction, "running")
        key = await api.post(f"{T}/keys", {})
        await beats_again(url)

        clock.set_ahead(YEAR_S)
        await stands_still(url, worker)
        assert "stepped forward by 365 days" in (await api.post(f"{T}/schedules/beat/pause", {})).refused(503)
        assert (await api.post(f"{transaction}/heartbeat")).status < 300
        assert (await api.delete(f"{T}/keys/{key['id']}")).status == 204
        assert (await api.get("/v1/overview"))["clock_step"]["step_s"] == pytest.approx(YEAR_S, abs=5)
        for process in (front, worker):
            await eventually(lambda each=process: float(metrics_of(each)["duecourse_clock_step_seconds"]) > DAY_S)
            assert "stepped forward by 365 days" in process.log()
        assert http_status(f"{front.url}/readyz") == 200
        checks = json.loads(run_duecourse("doctor", "--json", settings={"DUECOURSE_DATABASE_URL": url}).stdout)[
            "checks"
        ]
        assert [check["status"] for check in checks if check["check"] == "clock step"] == ["failed"]

        worker.kill()
        await asyncio.to_thread(worker.launch().wait_ready, "/healthz")
        await stands_still(url, worker)
        clock.set_ahead(0)
        await all_ready(worker)
        await beats_again(url)

        assert (await api.get(transaction))["state"] == "running"
        assert await api.items(f"{T}/schedules/once/runs") == []
    assert count(url, "fire WHERE greatest(decided_at, scheduled_instant) > now() + interval '10 s'") == 0
    assert count(url, "open_run WHERE deadline > now() + interval '30 days'") == 0
    assert clock_actions(url) == ["clock.step by system", "clock.return by system"]
    assert run_duecourse("verify", settings=settings).returncode == 0


async def test_a_process_that_starts_in_a_step_waits_and_a_wrong_confirmation_is_repaired(url, settings, clock, serve):
    process = serve("api,worker", settings)
    async with api_of(process) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/beat", {"recurrence": EVERY_SECOND})
        await beats_again(url)
        (await api.post("/v1/clock/confirm")).refused(409)
        process.kill()

        clock.set_ahead(YEAR_S)
        await asyncio.to_thread(process.launch().wait_ready, "/healthz")
        await stands_still(url, process)
        decided = count(url, "fire")
        assert count(url, "fire WHERE decided_at > now() - interval '1 day'") == 0
        assert (await api.post("/v1/clock/confirm"))["step_s"] == pytest.approx(YEAR_S, abs=5)
        await beats_again(url)
        assert count(url, "fire WHERE decided_at < now() - interval '300 days' AND state = 'succeeded'") == decided
        process.kill()  # it holds every lease until next year

        clock.set_ahead(0)
        verified = run_duecourse("verify", "--json", settings=settings)
        faults = json.loads(verified.stdout)["faults"]
        assert len(faults) == 1 + 64 and all("in the future" in fault["detail"] for fault in faults)
        await asyncio.to_thread(process.launch().wait_ready)
        await eventually(
            lambda: count(url, "fire WHERE state = 'succeeded' AND decided_at < now() AND sequence = 0") > decided + 1
        )
        found = (await api.get("/v1/installation")).json
        assert (found["leases_from_the_future"], found["positions_from_the_future"]) == (0, 0)
    assert "clock.confirm by operator" in clock_actions(url)
    verified = run_duecourse("verify", settings=settings)
    assert verified.returncode == 0, verified.stdout


async def test_after_a_step_back_the_operator_confirms_and_schedules_run_again(url, settings, clock, serve):
    process = serve("api,worker", settings)
    async with api_of(process) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/beat", {"recurrence": EVERY_SECOND | {"anchor": "2020-01-01T00:00:00Z"}})
    await beats_again(url)
    clock.set_ahead(-DAY_S)
    await stands_still(url, process)

    confirmed = run_duecourse("clock", "confirm", settings={"DUECOURSE_DATABASE_URL": url})
    assert "stepped back by 24 hours" in confirmed.stdout
    await eventually(lambda: count(url, "fire WHERE scheduled_instant <= now()"))
    assert clock_actions(url) == ["clock.step by system", "clock.confirm by operator"]


async def test_a_frozen_process_and_an_outage_of_postgres_need_no_operator(server, url, settings, serve):
    frozen, waiting = serve("api,worker", settings, wait=False), serve("worker", settings, wait=False)
    await all_ready(frozen, waiting)
    async with api_of(frozen) as api:
        await created(api, T, {})
        await created(api, f"{T}/schedules/beat", {"recurrence": EVERY_SECOND})
    frozen.send_signal(signal.SIGSTOP)
    await asyncio.to_thread(server[0].stop)
    await asyncio.sleep(11)  # longer than the smallest step
    await asyncio.to_thread(server[0].start)
    frozen.send_signal(signal.SIGCONT)

    await eventually(lambda: count(url, "process WHERE seen_at > pg_postmaster_start_time()") == 2)
    await beats_again(url)
    assert clock_actions(url) == []


@pytest.mark.parametrize("name", ["api 1", "worker 1", "commands 1", "process 1", "relay", "streams"])
async def test_a_client_that_froze_before_a_step_back_loses_its_transaction_and_its_peers_do_not(url, clock, name):
    async with (
        Database(url, name) as frozen,
        Database(url, name.replace("1", "2")) as peer,
        Database(url, "worker watching") as watching,
        frozen.connection() as stalled,
        peer.connection() as healthy,
        watching.connection() as conn,
    ):
        clock.set_ahead(DAY_S)
        await stalled.execute("BEGIN")
        clock.set_ahead(0)
        await healthy.execute("BEGIN")

        assert await stalled_sessions.longest_silence_s(conn) == pytest.approx(DAY_S, abs=60)
        assert await eventually(lambda: stalled_sessions.end(conn, 10, 2)) == 1
        with pytest.raises(psycopg.OperationalError):
            await stalled.execute("COMMIT")
        await healthy.execute("COMMIT")
