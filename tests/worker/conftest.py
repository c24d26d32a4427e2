import pytest

from tests.support.receiver import receiving
from tests.support.world import open_world


@pytest.fixture
async def world(database_url):
    async with open_world(database_url) as opened:
        yield opened


@pytest.fixture
async def receiver():
    async with receiving() as started:
        yield started


@pytest.fixture
async def hook(world, receiver):
    """A receiver that is the verified target `hook`."""
    receiver.secret = await world.add_target(receiver.url)
    return receiver
