import psycopg
import pytest

from schemas.kafka import KafkaConnection


@pytest.fixture
def kafka(kafka_servers):
    return KafkaConnection(kafka_servers)


@pytest.fixture
def database(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection
