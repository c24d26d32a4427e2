"""A tenant whose requests are costly, in time or in memory, delays only itself."""

import asyncio
import gzip
import socket
import tracemalloc
from contextlib import ExitStack, closing
from datetime import date, timedelta
from functools import partial

import psycopg
import pytest
from aiohttp.test_utils import make_mocked_request
from prometheus_client import REGISTRY

from scheduler.api.access import Caller
from scheduler.api.context import POOL_SIZE, ApiContext, RequestContext
from scheduler.api.cpu_debts import CpuDebts
from scheduler.api.fair_semaphore import FairSemaphore
from scheduler.api.metering import CpuQueue, RequestMeter
from scheduler.cli.client.address import Address
from scheduler.cli.client.api import Api as CommandLineApi
from scheduler.recurrence.effort import checkpoint
from scheduler.settings import Settings
from tests.support.api import T
from tests.support.waiting import eventually

QUIET = "/v1/tenants/quiet"
DAILY = {"recurrence": {"cron": "0 9 * * *"}}
FULL_CALENDAR = {"dates": [str(date(2027, 1, 1) + timedelta(2 * n)) for n in range(5000)]}
MIB = 2**20


def limited(cause):
    return REGISTRY.get_sample_value("duecourse_api_limited_total", {"cause": cause})


def buffered():
    return REGISTRY.get_sample_value("duecourse_api_buffered_bytes")


def logged(caplog):
    return {(record.tenant_id, record.cause) for record in caplog.records if record.name == "scheduler.api.cpu_debts"}


def cause_of(reply):
    return reply.status, reply.json["type"].rpartition(":")[2], reply.headers["Retry-After"]


def stalled_request(api, line, length=0):
    """A connection that sends a request's head, and then neither sends nor reads."""
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sock.connect((api.client.host, api.client.port))
    head = f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.token}\r\nContent-Length: {length}\r\n\r\n"
    sock.sendall(head.encode())
    return closing(sock)


async def test_endless_synchronous_work_lets_other_tasks_run_and_can_be_cancelled():
    debts, cleaned_up = CpuDebts(), []

    async def endless():
        try:
            while True:
                checkpoint()
        finally:
            cleaned_up.append(await asyncio.sleep(0.001, True))

    task = asyncio.create_task(RequestMeter(debts, CpuQueue(), "acme", "acme", "GET /").run(endless()))
    await eventually(lambda: debts.is_costly("acme"))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cleaned_up == [True]


async def test_only_large_and_costly_requests_wait_out_the_pause_after_costly_work():
    debts, queue = CpuDebts(), CpuQueue()
    debts.charge("costly", 1)
    queue.idle_after("costly", 3600)

    def start(tenant, body_bytes=0):
        meter = RequestMeter(debts, queue, tenant, tenant, "PUT /")
        meter.body_bytes = body_bytes
        return asyncio.create_task(meter.run(asyncio.sleep(0, "served")))

    paced = [start("costly"), start("large", MIB)]
    assert await start("quiet") == "served"
    assert [task.cancel() for task in paced] == [True, True]
    await asyncio.wait(paced)


async def test_long_synchronous_work_keeps_its_transaction_alive(api):
    meter = RequestMeter(CpuDebts(), CpuQueue(), "acme", "acme", "PUT /")
    request = make_mocked_request("PUT", T, match_info={"tenant": "acme"})
    call = RequestContext(
        ApiContext(Settings(token=api.token), api.resources), request, Caller("operator", None), meter
    )

    async def endless():
        async with call.tenant_transaction():
            while True:
                checkpoint()

    sql = """SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'
                AND query_start > xact_start + interval '0.9 s'"""
    task = asyncio.create_task(meter.run(endless()))
    await eventually(lambda: api.sql(sql))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await api.sql(sql) == []


async def test_others_are_served_during_costly_previews_and_the_log_names_the_tenant(api, caplog):
    await api.put(QUIET, {})
    reader = api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"])
    body = {"recurrence": {"cron": "0 * * * *"}, "count": 100, "calendars": [FULL_CALENDAR] * 16}
    before = limited("cpu") + limited("slow_requests")
    previews = asyncio.gather(*(reader.post("/v1/preview", body) for _ in range(8)))
    await eventually(lambda: limited("cpu") + limited("slow_requests") > before)
    assert (await api.get(f"{QUIET}/schedules")).status == 200
    assert not previews.done()
    assert {len(reply["instants"]) for reply in await previews} == {100}
    assert "acme" in {tenant for tenant, _ in logged(caplog)}


async def test_bodies_are_admitted_by_their_bytes_before_they_are_read(api, caplog):
    await api.put(QUIET, {})
    empty = b'{"schedules": []}'

    async def chunks():
        yield empty.ljust(6 * MIB)

    with stalled_request(api, f"POST {T}/apply", 16 * MIB):
        await eventually(lambda: buffered() == 16 * MIB)
        assert cause_of(await api.post(f"{T}/apply", empty.ljust(6 * MIB))) == (429, "too_many_bytes", "1")
        packed = gzip.compress(empty.ljust(6 * MIB))
        assert (await api.post(f"{T}/apply", packed, headers={"Content-Encoding": "gzip"})).status == 429
        authorization = {"Authorization": f"Bearer {api.token}"}
        async with api.client.post(f"{T}/apply", data=chunks(), headers=authorization) as chunked:
            assert chunked.status == 429
        assert (await api.put(f"{T}/schedules/small", DAILY)).status == 201

        assert (await api.post(f"{QUIET}/apply", empty.ljust(6 * MIB))).status == 200
        assert cause_of(await api.post(f"{QUIET}/apply", empty.ljust(16 * MIB))) == (503, "overloaded", "1")
    await eventually(lambda: buffered() == 0)
    assert (await api.post(f"{T}/apply", empty.ljust(16 * MIB))).status == 200
    assert logged(caplog) >= {("acme", "too_many_bytes"), ("quiet", "overloaded")}


async def test_a_refused_compressed_body_is_not_unpacked_to_its_end(api):
    bomb = gzip.compress(b" " * 40 * MIB)
    reply = await api.put(f"{T}/schedules/job", bomb, headers={"Content-Encoding": "gzip"})
    assert (reply.status, reply.headers["Connection"]) == (413, "close")


async def test_an_answer_counts_until_it_has_been_read(api):
    large = [{**DAILY, "name": f"s{n}", "payload": "x" * 250_000} for n in range(9)]
    await api.post(f"{T}/apply", {"schedules": large})
    with stalled_request(api, f"POST {T}/apply", 16 * MIB):
        await eventually(lambda: buffered() == 16 * MIB)
        with stalled_request(api, f"GET {T}/schedules") as reader:
            # Several answers, because the system's own buffers take the first megabytes.
            reader.sendall(
                f"GET {T}/schedules HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.token}\r\n\r\n".encode() * 9
            )
            await eventually(lambda: buffered() > 18 * MIB)
            assert cause_of(await api.get(f"{T}/schedules")) == (429, "too_many_bytes", "1")
        await eventually(lambda: buffered() == 16 * MIB)
        assert len((await api.get(f"{T}/schedules"))["items"]) == 9
    await eventually(lambda: buffered() == 0)


async def test_slow_requests_of_many_tenants_make_room_and_are_still_done_once(api, database_url, caplog):
    tenants = [f"/v1/tenants/slow{n}" for n in range(POOL_SIZE + 4)]
    for tenant in tenants:
        await api.put(tenant, {})
    with psycopg.connect(database_url) as blocker:
        blocker.execute("LOCK calendar")
        slow = asyncio.gather(*(api.put(f"{tenant}/calendars/c", {}) for tenant in tenants))
        await eventually(lambda: len({tenant for tenant, _ in logged(caplog)} - {"acme"}) == len(tenants))
        assert (await api.get(f"{T}/keys")).status == 200
    assert {(reply.status, reply["revision"]) for reply in await slow} == {(201, 1)}


async def test_an_object_with_too_many_members_is_refused_before_it_is_built(api):
    reply = await api.post(f"{T}/apply", {f"k{n}": [] for n in range(50_001)})
    assert "more than 50,000 members" in reply.refused(422)


async def test_waiting_tenants_are_served_cheapest_first_and_none_takes_everything():
    capacity = FairSemaphore(100, rank={"first": 0, "cheap": 1, "costly": 2}.get)
    await capacity.acquire("first", 50)
    assert not capacity.try_acquire("first", 1)
    costly, abandoned, cheap = (
        asyncio.create_task(capacity.acquire(name, 40)) for name in ("costly", "cheap", "cheap")
    )
    await asyncio.sleep(0)
    abandoned.cancel()
    capacity.release("first", 50)
    await cheap
    assert (capacity.used, costly.done()) == (40, False)
    capacity.release("cheap", 40)
    await costly
    assert capacity.used_by("costly") == capacity.used == 40


async def test_a_page_ends_early_when_its_schedules_need_many_calendars(api):
    for n in range(160):
        await api.put(f"{T}/calendars/c{n}", {})
    items = [{**DAILY, "name": f"s{n}", "calendars": [f"c{n * 16 + k}" for k in range(16)]} for n in range(10)]
    await api.post(f"{T}/apply", {"schedules": items})
    assert len((await api.get(f"{T}/schedules"))["items"]) == 8
    assert len(await api.items(f"{T}/schedules")) == 10
    assert len({each["name"] for each in await api.items(f"{T}/calendars", limit=50)}) == 160
    assert len({entry["id"] for entry in await api.items(f"{T}/audit")}) == 1 + 160 + 10


async def test_the_command_line_sends_a_write_again_when_the_api_was_overloaded(api):
    await api.put(QUIET, {})
    client = CommandLineApi(Address(api.url, api.token))
    body = {"schedules": [{**DAILY, "name": f"s{n}", "payload": "x" * 250_000} for n in range(12)]}
    before = limited("overloaded")
    with ExitStack() as others:
        for tenant, size in (("a", 16 * MIB), ("b", 12 * MIB), ("c", 6 * MIB), ("d", 3 * MIB)):
            total = buffered() + size
            others.enter_context(stalled_request(api, f"POST /v1/tenants/{tenant}/apply", size))
            await eventually(lambda total=total: buffered() == total)
        applying = asyncio.create_task(asyncio.to_thread(client.post, f"{QUIET}/apply", body))
        await eventually(lambda: limited("overloaded") > before)
    assert len((await applying)["created"]) == 12
    await eventually(lambda: buffered() == 0)


async def test_explain_does_not_load_the_labels_of_a_long_history(api):
    labels = {f"key{n}": "x" * 256 for n in range(64)}
    for n in range(50):
        await api.put(f"{T}/schedules/job", {**DAILY, "labels": labels, "description": f"edit {n}"})
    explain = partial(api.get, f"{T}/schedules/job/explain", at="2027-01-06T09:00:00Z")
    await explain()  # so that lazy imports are not counted
    tracemalloc.start()
    try:
        assert "(version 50)" in (await explain())["summary"]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50 * 64 * 256
