"""A broker of our own, with SASL/SCRAM over TLS and an authorizer, which we then kill and freeze."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from confluent_kafka.admin import AclBinding
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from scheduler.localstack.kafka import Listener
from scheduler.localstack.ports import HOST, free_port
from schemas.kafka import KafkaConnection
from tests.streams.rig import Rig, event, faust_threads
from tests.support.kafka import create_topics
from tests.support.servers import own_kafka
from tests.support.waiting import eventually

TOPIC = "platform-events"


def write_self_signed(path):
    """A key and its certificate, in one file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=broker")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return str(path)


@pytest.fixture
def secured(tmp_path):
    pem, port = write_self_signed(tmp_path / "broker.pem"), free_port()
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secured.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    listeners = [Listener("SECURED", port, "SASL_SSL")]
    with own_kafka(properties=properties, listeners=listeners, scram_users={"streams": "right"}) as broker:
        create_topics(broker.bootstrap_servers, [TOPIC])
        yield broker, KafkaConnection(f"{HOST}:{port}", "SASL_SSL", "SCRAM-SHA-512", "streams", "right", pem)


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
