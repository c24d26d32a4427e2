"""A broker with SASL/SCRAM over TLS and an authorizer, which we then kill and freeze."""

import asyncio
from dataclasses import replace

import pytest
from confluent_kafka.admin import AclBinding

from tests.streams.rig import Rig, event, faust_threads
from tests.support.kafka import create_topics
from tests.support.waiting import eventually

TOPIC = "platform-events-refused"


@pytest.fixture
def secured(secured_kafka):
    create_topics(secured_kafka.broker.bootstrap_servers, [TOPIC])
    yield secured_kafka.broker, secured_kafka.login("streams")
    secured_kafka.broker.thaw()
    secured_kafka.broker.wait_ready()


def grant_read(rig, kind, name):
    binding = AclBinding(kind, name, "PREFIXED", "User:streams", "*", "READ", "ALLOW")
    rig.admin.create_acls([binding])[binding].result(30)


async def test_each_refusal_is_named_and_the_role_outlives_a_restart_and_stops_without_a_broker(database_url, secured):
    broker, kafka = secured
    rig = Rig(database_url, broker.bootstrap_servers, TOPIC)
    rig.publish(event("suspended"), event("entitlements", entitlement_version=1, enabled=False))

    async def shows(role, problem):
        await eventually(lambda: problem in str(role.problems()), what=lambda: f"{problem} in {role.problems()}")

    async def refused(wrong, problem):
        async with rig.running(wrong, ready=False) as role:
            await shows(role, problem)

    await asyncio.gather(
        refused(replace(kafka, sasl_password="wrong"), "Kafka refused the credentials"),
        refused(replace(kafka, ssl_ca_file=None), "TLS to Kafka failed"),
    )
    async with rig.running(kafka, ready=False) as role:
        await shows(role, f"denies access to the topic {TOPIC}")
        grant_read(rig, "TOPIC", TOPIC)
        await shows(role, f"denies access to the group {rig.groups[0]}")
        broker.kill()
        await asyncio.to_thread(broker.start)
        grant_read(rig, "GROUP", rig.prefix)
        await eventually(lambda: rig.statuses() and rig.count("tenant_entitlement") and not role.problems(), 60)
        broker.freeze()
    await eventually(lambda: not faust_threads())
