"""Real processes, disturbed in the middle of a stream. Every event is for a new tenant, so none can hide a lost one."""

import threading
from contextlib import contextmanager

from scheduler.storage.schema import migrate
from tests.streams.rig import Rig, event
from tests.support.processes import http_status, service_settings
from tests.support.servers import own_postgres
from tests.support.waiting import wait_until


@contextmanager
def steady_stream(rig):
    """Gives the list of the tenants that have been published so far."""
    published = []
    done = threading.Event()

    def publish():
        while not done.wait(0.02):
            tenant = f"tenant-{len(published)}"
            rig.publish(event("suspended", tenant), event("entitlements", tenant, entitlement_version=1, enabled=False))
            published.append(tenant)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield published
    finally:
        done.set()
        thread.join()


def members(rig):
    descriptions = rig.admin.describe_consumer_groups(rig.groups).values()
    return [
        sum(bool(member.assignment.topic_partitions) for member in each.result(30).members) for each in descriptions
    ]


def assert_none_lost(rig, published):
    """Once progress has passed this moment, all that was published before it must be there."""
    tenants, now = set(published), rig.now()
    wait_until(lambda: rig.is_current_at(now), 60, what=lambda: str(rig.query("TABLE projection_progress")))
    for table in ("tenant_status", "tenant_entitlement"):
        assert tenants <= {row["tenant_id"] for row in rig.query(f"SELECT tenant_id FROM {table}")}


def test_stopping_postgres_loses_no_event_and_commits_no_offset(kafka_servers, topics, serve):
    with own_postgres() as postgres:
        rig = Rig(postgres.create_database("duecourse"), kafka_servers, topics.platform)
        migrate(rig.database_url)
        process = serve("streams", service_settings(rig.database_url, kafka_servers, topics, group_prefix=rig.prefix))
        with steady_stream(rig) as published:
            wait_until(lambda: rig.count("tenant_status") > 10)
            postgres.stop()
            before_outage = len(published) + 1
            wait_until(lambda: http_status(process.url + "/readyz") == 503 and len(published) > before_outage + 50)
            assert all(sum(rig.committed(group).values()) <= 2 * before_outage for group in rig.groups)
            postgres.start()
            process.wait_ready()
        assert_none_lost(rig, published)
        assert process.stop() == 0


def test_a_rebalance_and_then_a_killed_process_lose_no_event(rig, kafka_servers, topics, serve):
    settings = service_settings(rig.database_url, kafka_servers, topics, group_prefix=rig.prefix)
    with steady_stream(rig) as published:
        first = serve("streams", settings)
        serve("streams", settings, wait=False)
        wait_until(lambda: members(rig) == [2, 2], 60)
        assert_none_lost(rig, published)
        first.kill()
        wait_until(lambda: members(rig) == [1, 1])
    assert_none_lost(rig, published)
