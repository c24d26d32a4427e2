"""Fixtures for real servers. Each imports and starts what it needs only when a test asks for it."""

import gc
import signal
from contextlib import ExitStack

import pytest


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the commands that the tests start and then interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    # The workers' long simulations would come last, while the other test processes have nothing left to do.
    items.sort(key=lambda item: item.path.parent.name != "worker")
    gc.freeze()  # Every full collection would otherwise walk all the tests and modules again.


@pytest.fixture(scope="session")
def postgres_url():
    """The URL of a role that may create databases, on a server that no test may stop."""
    from tests.support.servers import shared_postgres

    # Nothing crashes this server, and most tests create and drop a database on it.
    with shared_postgres(settings={"fsync": "off", "full_page_writes": "off"}) as url:
        yield url


@pytest.fixture(scope="session")
def kafka_servers():
    """The bootstrap servers of a cluster that no test may stop."""
    from tests.support.servers import shared_kafka

    with shared_kafka() as servers:
        yield servers


@pytest.fixture(scope="session")
def secured_kafka(tmp_path_factory):
    """A `SecuredKafka`. A test that stops or freezes its broker must leave it running."""
    from tests.support.secured import own_secured_kafka

    with own_secured_kafka(tmp_path_factory.mktemp("secured-kafka")) as secured:
        yield secured


@pytest.fixture(scope="session")
def oidc_package(tmp_path_factory):
    """The folder in which the OpenID Connect provider is installed."""
    from tests.support.oidc import install

    return install(tmp_path_factory.mktemp("oidc"))


@pytest.fixture(scope="session")
def provider(oidc_package):
    """An `OidcProvider` that no test may stop."""
    from tests.support.oidc import OidcProvider

    with OidcProvider(oidc_package) as started:
        yield started


@pytest.fixture(scope="session")
def template_database_url(postgres_url):
    """A migrated database to copy. Nothing may connect to it."""
    from scheduler.storage.schema import migrate
    from tests.support.servers import new_database

    with new_database(postgres_url) as url:
        migrate(url)
        yield url


@pytest.fixture
def database_url(postgres_url, template_database_url):
    """A migrated database of this test's own."""
    from tests.support.servers import new_database

    with new_database(postgres_url, template_database_url) as url:
        yield url


@pytest.fixture
def empty_database_url(postgres_url):
    from tests.support.servers import new_database

    with new_database(postgres_url) as url:
        yield url


@pytest.fixture
def topics(kafka_servers):
    """The three topics under names of this test's own, created with three partitions each."""
    from tests.support.kafka import new_topics

    with new_topics(kafka_servers) as created:
        yield created


@pytest.fixture
def read_topic(kafka_servers):
    """`read_topic(name)` gives a `TopicReader`, which is closed after the test."""
    from tests.support.kafka import TopicReader

    with ExitStack() as readers:
        yield lambda name: readers.enter_context(TopicReader(kafka_servers, name))


@pytest.fixture
def serve(tmp_path):
    """`serve(roles, settings)` gives a ready `Serve` process, which is killed after the test."""
    from tests.support.processes import Serve

    with ExitStack() as processes:

        def start(roles, settings, *, port=None, wait=True):
            process = processes.enter_context(Serve(roles, settings, tmp_path, port)).launch()
            return process.wait_ready() if wait else process

        yield start
