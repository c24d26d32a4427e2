import pytest

from tests.support.api import START, T, api, clock, running_api
from tests.support.processes import SECRET_KEYS
from tests.support.receiver import receiving
from tests.support.world import open_world

__all__ = ["api", "clock"]


@pytest.fixture
def live_settings():
    return {}


@pytest.fixture
async def live(database_url, live_settings):
    """The API, a worker on the same clock, and the receiver behind the verified target `hook`."""
    async with (
        open_world(database_url, START) as world,
        running_api(database_url, world.clock, secret_keys=SECRET_KEYS, **live_settings) as started,
        receiving() as receiver,
    ):
        await started.put(T, {})
        await started.put(f"{T}/targets/hook", {"kind": "http", "endpoint": receiver.url, "verified": True})
        yield started, world, receiver
