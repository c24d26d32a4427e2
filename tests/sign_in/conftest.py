import pytest

from tests.support.api import T, clock, running_api

__all__ = ["clock"]


@pytest.fixture
async def api(database_url, clock, provider):
    async with running_api(database_url, clock, **provider.settings()) as started:
        await started.put(T, {})
        await started.put("/v1/tenants/globex", {})
        yield started
