"""`/readyz` gives everyone the causes, and only the operator the addresses."""

import pytest

from scheduler.localstack.ports import free_port
from scheduler.service.addresses import HIDDEN, without_addresses
from tests.operations.operating import api_of, settings_for
from tests.support.waiting import eventually


async def test_only_the_operators_token_shows_which_server_is_unreachable(database_url, topics, serve):
    closed = f"localhost:{free_port()}"
    process = serve("relay,streams", settings_for(database_url, closed, topics), wait=False)
    process.wait_ready("/healthz")
    async with api_of(process) as operator:

        async def names_kafka():
            return closed in (await operator.get("/readyz")).text

        await eventually(names_kafka)
        for token in (None, "not the operator's tökén"):
            reply = await operator.using(token).get("/readyz")
            assert (reply.status, f"Kafka at {HIDDEN}" in reply.text) == (503, True)
            assert not any(part in reply.text for part in (*closed.split(":"), "127.0.0.1"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            'connection to server at "db.internal" (10.0.0.7), port 5432 failed: Connection refused',
            "connection to server at # (#), port # failed: Connection refused",
        ),
        ('server on socket "/run/pg/.s.PGSQL.5432" failed', "server on socket # failed"),
        (
            "failed to resolve host 'pg1': Name or service not known",
            "failed to resolve host '#': Name or service not known",
        ),
        ("cannot reach Kafka at k1,2.k.example:9092,[fd00::1]:9092 over SSL", "cannot reach Kafka at #,#,# over SSL"),
        ("sasl_ssl://b-3.kafka.internal:9096/3: Connect to ipv4#10.1.2.3:9096 failed", "#: Connect to ipv4## failed"),
        ("server at (fd00::7), port 5432", "server at (#), port #"),
        ("Connect call failed ('broker7', 9092)", "Connect call failed #"),
        ("certificate is not valid for 'b-3.kafka.internal'.", "certificate is not valid for '#'."),
        ("refused the credentials of user 'relay' (PLAIN)", "refused the credentials of user # (PLAIN)"),
        ("tick: no answer since 2027-01-05T08:30:00Z or 08:30:00, for 1.5 s", None),
        ("the topic acme.events is missing: run `duecourse topics apply`", None),
    ],
)
def test_a_problem_keeps_its_cause_and_loses_its_addresses(text, shown):
    assert without_addresses(text, {"pg1", "k1"}).replace(HIDDEN, "#") == (shown or text)
