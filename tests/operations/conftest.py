import asyncio

import pytest

from tests.operations.traffic import send_traffic
from tests.support.kafka import new_topics
from tests.support.servers import new_database


@pytest.fixture(scope="package")
def aftermath(postgres_url, template_database_url, kafka_servers, tmp_path_factory):
    """What one `serve` with every role left behind, after work and failures of all kinds."""
    with new_database(postgres_url, template_database_url) as database_url, new_topics(kafka_servers) as topics:
        yield asyncio.run(send_traffic(database_url, kafka_servers, topics, tmp_path_factory.mktemp("traffic")))
