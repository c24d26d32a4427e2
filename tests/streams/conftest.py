import pytest

from tests.streams.rig import Rig


@pytest.fixture
def rig(database_url, kafka_servers, topics):
    return Rig(database_url, kafka_servers, topics.platform)
