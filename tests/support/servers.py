"""Real servers for tests: the ones named in the environment, else containers, else local processes."""

import os
import shutil
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from scheduler.localstack.kafka import Kafka, cluster_nodes
from scheduler.localstack.ports import HOST, free_port
from scheduler.localstack.postgres import Postgres
from scheduler.localstack.programs import FETCHED_POSTGRES, KAFKA_VERSION


@contextmanager
def open_folder():
    """A temporary folder that other users can enter, unlike pytest's. Under root, Postgres runs as `nobody`."""
    folder = Path(tempfile.mkdtemp(prefix="duecourse-test-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def own_postgres(**options):
    """A started Postgres that the test may stop, kill or freeze. It takes the options of `Postgres`."""
    with open_folder() as folder, _running([Postgres(folder, **options)]) as (server,):
        yield server


@contextmanager
def own_kafka(short_lived=True, **options):
    """A started broker that the test may stop, kill or freeze. It takes the options of `Kafka`."""
    with open_folder() as folder, _running([Kafka(folder, short_lived=short_lived, **options)]) as (server,):
        yield server


@contextmanager
def own_kafka_cluster(size=3, properties=None):
    """The started nodes of a cluster, as a list."""
    with open_folder() as folder, _running(cluster_nodes(folder, size, properties)) as nodes:
        yield nodes


@contextmanager
def _running(servers):
    with ExitStack() as cleanup:
        for server in servers:
            cleanup.callback(server.destroy)
            server.launch()
        for server in servers:
            server.wait_ready()
        yield servers


@contextmanager
def shared_postgres(**options):
    """The URL of a role that may create databases. The options are for a local `Postgres`."""
    if given := os.environ.get("DUECOURSE_TEST_DATABASE_URL"):
        yield given
    elif docker_answers():
        with _postgres_container() as container:
            yield container.get_connection_url(driver=None)
    else:
        with own_postgres(**options) as server:
            yield server.url()


@contextmanager
def shared_kafka(**options):
    """Bootstrap servers. The options are for a local `Kafka`."""
    if given := os.environ.get("DUECOURSE_TEST_KAFKA_BOOTSTRAP_SERVERS"):
        yield given
    elif docker_answers():
        with _kafka_container() as servers:
            yield servers
    else:
        with own_kafka(**options) as server:
            yield server.bootstrap_servers


@contextmanager
def new_database(admin_url, template_url=None):
    """The URL of a database of its own, empty or a copy of the template, which is dropped afterwards."""
    name = f"duecourse_test_{uuid.uuid4().hex}"
    template = urlsplit(template_url).path.lstrip("/") if template_url else "template0"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8'")
    try:
        yield urlsplit(admin_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(admin_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=3)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, OSError):
        return False


def _postgres_container():
    from testcontainers.community.postgres import PostgresContainer

    container = PostgresContainer(f"postgres:{FETCHED_POSTGRES}", driver="psycopg")
    return container.with_command("postgres -c max_connections=300")


@contextmanager
def _kafka_container():
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # The broker must advertise the host's port, so that is chosen before it starts.
    port = free_port()
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}").with_bind_ports(9092, port)
    for name, value in {
        "node.id": "1",
        "process.roles": "broker,controller",
        "controller.quorum.voters": "1@localhost:9093",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INTERNAL",
        "listeners": "HOST://:9092,CONTROLLER://:9093,INTERNAL://:9094",
        "advertised.listeners": f"HOST://{HOST}:{port},INTERNAL://localhost:9094",
        "listener.security.protocol.map": "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "group.initial.rebalance.delay.ms": "0",
    }.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), value)
    with container.waiting_for(LogMessageWaitStrategy("Kafka Server started")):
        yield f"{HOST}:{port}"
