import psycopg
import pytest

from tests.support.processes import service_settings


@pytest.fixture
def settings(database_url, kafka_servers, topics):
    return service_settings(
        database_url, kafka_servers, topics, egress_allow="127.0.0.0/8", group_prefix=topics.platform
    )


@pytest.fixture
def sql(database_url):
    with psycopg.connect(database_url, autocommit=True) as conn:
        yield lambda query: conn.execute(query).fetchall()
