"""The compose stack, as far as it can be tried without a Docker engine."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from scheduler.cli.main import duecourse
from scheduler.localstack.ports import HOST, free_port
from scheduler.localstack.process import Process
from scheduler.localstack.programs import KAFKA_VERSION, Programs
from scheduler.settings import Settings, load_settings
from tests.support.kafka import delete_topics, unique_topics
from tests.support.processes import CHECKOUT, environment
from tests.support.servers import own_postgres
from tests.support.waiting import wait_until

ROLES = ("api", "worker", "relay", "streams", "commands")


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads them."""
    prefix = Programs().conda_packages("docker-compose", "Docker Compose", "docker-compose")
    command = [prefix / "bin/docker-compose", "config", "--format", "json"]
    finished = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout)["services"]


def test_every_port_is_on_loopback_and_both_servers_keep_their_data(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {HOST}
    assert [volume["type"] for name in ("postgres", "kafka") for volume in services[name]["volumes"]] == ["volume"] * 2


def test_kafka_advertises_one_listener_to_the_host_and_one_to_containers(services):
    kafka = services["kafka"]
    advertised = [each.partition("://")[2] for each in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")]

    assert advertised == [
        f"{HOST}:{kafka['ports'][0]['published']}",
        services["relay"]["environment"]["DUECOURSE_KAFKA_BOOTSTRAP_SERVERS"],
    ]
    assert kafka["environment"]["KAFKA_AUTO_CREATE_TOPICS_ENABLE"] == "false"
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"


def test_the_settings_are_known_and_valid_and_let_targets_reach_the_receiver(services, monkeypatch):
    variables = services["worker"]["environment"]
    for name, value in variables.items():
        assert name.removeprefix("DUECOURSE_").lower() in Settings.model_fields
        monkeypatch.setenv(name, value)

    (allowed,) = load_settings().egress_allow

    assert list(allowed) == [ip_address(services["demo"]["networks"]["default"]["ipv4_address"])]


def test_the_database_is_scheduler_db_and_an_older_volume_keeps_its_data(services):
    name = conninfo_to_dict(services["worker"]["environment"]["DUECOURSE_DATABASE_URL"])["dbname"]
    assert name == services["postgres"]["environment"]["POSTGRES_DB"] == "scheduler_db"
    assert services["setup"]["depends_on"]["rename-database"]["condition"] == "service_completed_successfully"
    program, *arguments = services["rename-database"]["command"]

    with own_postgres() as server:
        with psycopg.connect(server.create_database("duecourse")) as connection:
            connection.execute("CREATE TABLE facts AS SELECT 42 AS answer")
        here = {"PGHOST": HOST, "PGPORT": str(server.port), "PGPASSWORD": conninfo_to_dict(server.url())["password"]}
        for _start in range(2):
            command = [Programs().postgres() / program, *arguments]
            subprocess.run(command, env=services["rename-database"]["environment"] | here, check=True)
            with psycopg.connect(server.url(name)) as connection:
                assert connection.execute("SELECT answer FROM facts").fetchone() == (42,)


def test_the_image_serves_as_a_user_other_than_root():
    instructions = dict(line.split(" ", 1) for line in (CHECKOUT / "Dockerfile").read_text().splitlines() if line)
    program, name, *arguments = json.loads(instructions["CMD"])

    assert int(instructions["USER"]) > 0
    assert program == "duecourse"
    assert duecourse.get_command(None, name).make_context(name, arguments).params["port"] == int(instructions["EXPOSE"])


def on_this_machine(command, port):
    """A container's command with its addresses moved to loopback."""
    for inside, outside in {"0.0.0.0": HOST, "//demo:": f"//{HOST}:", "8080": str(port), "8099": str(port)}.items():
        command = [word.replace(inside, outside) for word in command]
    return command


def test_the_commands_and_health_checks_bring_up_the_demo(
    services, empty_database_url, kafka_servers, read_topic, tmp_path
):
    topics = unique_topics()
    topics = replace(topics, commands=f"commands-{topics.events}")
    ports = {name: free_port() for name in (*ROLES, "demo")}
    elsewhere = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DUECOURSE_DATABASE_URL": empty_database_url,
        "DUECOURSE_KAFKA_BOOTSTRAP_SERVERS": kafka_servers,
        "DUECOURSE_URL": f"http://{HOST}:{ports['api']}",
        "DUECOURSE_EGRESS_ALLOW": f"{HOST}/32",
        "DUECOURSE_EVENTS_TOPIC": topics.events,
        "DUECOURSE_DLQ_TOPIC": topics.dlq,
        "DUECOURSE_PLATFORM_TOPIC": topics.platform,
        "DUECOURSE_COMMANDS_TOPIC": topics.commands,
    }
    env = {name: environment(service["environment"] | elsewhere) for name, service in services.items()}
    processes = {name: Process(name, tmp_path) for name in ports}

    def launch(name):
        cleanup.callback(processes[name].kill)
        processes[name].launch(on_this_machine(services[name]["command"], ports[name]), env[name])

    def healthy(name):
        _cmd, *check = on_this_machine(services[name]["healthcheck"]["test"], ports[name])
        return subprocess.run(check, env=env[name], capture_output=True).returncode == 0

    with ExitStack() as cleanup:
        cleanup.callback(delete_topics, kafka_servers, topics.names)
        Process("setup", tmp_path).run(services["setup"]["command"], env["setup"])
        assert not healthy("api")
        for role in ROLES:
            launch(role)
        for role in ROLES:
            processes[role].wait_until(lambda role=role: healthy(role))
        launch("demo")

        processes["demo"].wait_until(lambda: "signature ok" in processes["demo"].log.read_text())
        events = read_topic(topics.events)
        assert wait_until(lambda: events.events("schedule.triggered"))[0]["tenant_id"] == "demo"
