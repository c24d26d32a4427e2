import uuid

import pytest

from scheduler.localstack.demo_client import DemoClient
from tests.cli.shell import Shell
from tests.support.kafka import new_topics
from tests.support.processes import TOKEN, Serve, service_settings
from tests.support.servers import new_database


@pytest.fixture(scope="package")
def service(postgres_url, template_database_url, kafka_servers, tmp_path_factory):
    with new_database(postgres_url, template_database_url) as database_url, new_topics(kafka_servers) as topics:
        settings = service_settings(database_url, kafka_servers, topics, egress_allow="127.0.0.0/8")
        with Serve("api,worker,relay", settings, tmp_path_factory.mktemp("cli-service")) as process:
            yield process.start()


@pytest.fixture
def api(service):
    """For setting a scene and checking it without the command line."""
    return DemoClient(service.url, TOKEN)


@pytest.fixture
def tenant(api):
    name = f"t-{uuid.uuid4().hex[:10]}"
    api.call("PUT", f"/v1/tenants/{name}", {})
    return name


@pytest.fixture
def call(api, tenant):
    return lambda method, path, body=None: api.call(method, f"/v1/tenants/{tenant}{path}", body)


@pytest.fixture
def bare(tmp_path):
    """A shell with no settings, in an empty folder."""
    return Shell(tmp_path)


@pytest.fixture
def cli(bare, service, tenant):
    return bare.having(url=service.url, token=TOKEN, tenant=tenant)
