"""A tenant's record that the broker refuses, with the API, a worker and the relay as a real process."""

import asyncio
import random

from tests.operations.operating import EVERY_SECOND, YEARLY, api_of, created, log_entries, settings_for
from tests.support.api import T
from tests.support.kafka import limit_record_size
from tests.support.processes import http_status
from tests.support.waiting import eventually

OTHER = "/v1/tenants/other"


async def test_one_tenant_fills_its_share_behind_a_refused_record_while_another_goes_on(
    database_url, kafka_servers, topics, read_topic, serve
):
    def named_in(words):
        return [entry["tenant_id"] for entry in log_entries(process) if words in entry["message"]]

    def runs_of(tenant):
        return [each["data"] for each in events.events("schedule.triggered") if each["tenant_id"] == tenant]

    limit_record_size(kafka_servers, topics.events, 20_000)
    settings = settings_for(database_url, kafka_servers, topics, outbox_limit_bytes=100_000)
    process = await asyncio.to_thread(serve, "api,worker,relay", settings)
    events = read_topic(topics.events)
    large = {"recurrence": EVERY_SECOND, "max_runs": 3, "payload": {"text": random.Random(1).randbytes(60_000).hex()}}
    async with api_of(process) as api:
        for tenant in (T, OTHER):
            await api.put(tenant, {})
        await created(api, f"{T}/schedules/large", large)
        await eventually(lambda: named_in("Kafka refuses") == named_in("outbox is full") == ["acme"], what=process.log)

        refused = await api.put(f"{T}/schedules/new", {"recurrence": YEARLY})
        assert (refused.status, refused.json["type"]) == (503, "urn:duecourse:problem:outbox_full")
        await created(api, f"{OTHER}/schedules/beat", {"recurrence": EVERY_SECOND, "max_runs": 2})
        await eventually(lambda: len(runs_of("other")) == 2)
        assert runs_of("acme") == []
        assert http_status(f"{process.url}/readyz") == 200

        limit_record_size(kafka_servers, topics.events, 1_000_000)
        await eventually(lambda: len(runs_of("acme")) == 3)
    instants = [run["scheduled_at"] for run in runs_of("acme")]
    assert instants == sorted(set(instants))
