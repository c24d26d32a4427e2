"""The history of a database from before usage was kept is counted."""

from tests.support.usage import exact_usage, usage_of_history
from tests.upgrade.test_upgrade import ACME, upgraded

__all__ = ["upgraded"]


async def test_older_runs_are_counted_once_although_some_end_before_their_day_is_counted(upgraded):
    api, world = upgraded.api, upgraded.world
    before = await usage_of_history(world)
    await api.post(f"{ACME}/redrive")
    await world.go(3130)

    runs, days = await api.items(f"{ACME}/runs"), (await api.get(f"{ACME}/usage"))["items"]
    for state in ("succeeded", "failed", "skipped", "cancelled", "unknown"):
        assert sum(day[state] for day in days) == sum(run["state"] == state for run in runs)
    assert sum(day["attempts"] for day in days) == sum(len(run["attempts"]) for run in runs)
    assert await exact_usage(world) != before != {}
