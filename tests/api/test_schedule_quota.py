"""`quota_triggers` stays exact, although a process counts a tenant's schedules only when it must."""

from scheduler.storage import quota_use
from tests.support.api import T, running_api

DAILY = {"recurrence": {"cron": "0 9 * * *"}}


async def create(api, *names, **query):
    return [(await api.put(f"{T}/schedules/{name}", DAILY, **query)).status for name in names]


async def test_a_tenant_under_its_quota_is_counted_only_once(api, monkeypatch):
    await api.put(T, {"quota_triggers": 4})
    counted, count = [], quota_use.count
    monkeypatch.setattr(quota_use, "count", lambda conn, ids: counted.extend(ids) or count(conn, ids))
    assert await create(api, *"abcd") == [201] * 4
    assert counted == ["acme"]
    assert await create(api, "e") == [409]


async def test_what_another_process_creates_and_deletes_counts_at_once(api, database_url, clock):
    await api.put(T, {"quota_triggers": 2})
    async with running_api(database_url, clock) as other:
        assert [*await create(api, "a"), *await create(other, "b"), *await create(api, "c")] == [201, 201, 409]
        await other.delete(f"{T}/schedules/a")
        assert await create(api, "c", "d") == [201, 409]


async def test_a_dry_run_meets_the_quota_and_frees_nothing(api):
    await api.put(T, {"quota_triggers": 2})
    for name in "ab":
        await api.put(f"{T}/schedules/{name}", DAILY | {"labels": {"team": "x"}})
    assert await create(api, "c", dry_run="true") == [409]
    pruning = {"schedules": [DAILY | {"name": "c"}], "prune": {"team": "x"}}
    assert (await api.post(f"{T}/apply", pruning, dry_run="true"))["deleted"] == ["a", "b"]
    assert await create(api, "c") == [409]


async def test_deletions_that_were_rolled_back_free_nothing(api):
    await api.put(T, {"quota_triggers": 3})
    await api.post(f"{T}/apply", {"schedules": [DAILY | {"name": name, "labels": {"team": "x"}} for name in "abc"]})
    pruning = {"schedules": [DAILY | {"name": "d"}], "prune": {"team": "x"}}
    plan = (await api.post(f"{T}/apply", pruning | {"schedules": []}, dry_run="true"))["plan"]
    assert "plan has changed" in (await api.post(f"{T}/apply", pruning | {"plan": plan})).refused(409)
    assert await create(api, "d") == [409]


async def test_a_count_after_deletions_is_not_remembered(api, monkeypatch):
    await api.put(f"{T}/schedules/a", DAILY | {"labels": {"team": "x"}})
    await api.put(T, {"quota_triggers": 3})
    counted, count = [], quota_use.count
    monkeypatch.setattr(quota_use, "count", lambda conn, ids: counted.extend(ids) or count(conn, ids))
    await api.post(f"{T}/apply", {"schedules": [DAILY | {"name": "b"}], "prune": {"team": "x"}})
    assert await create(api, "c") == [201]
    assert counted == ["acme", "acme"]


async def test_a_finished_schedule_counts_again_however_it_gets_a_new_instant(api):
    await api.put(T, {"quota_triggers": 3})
    await create(api, *"abc")
    await api.sql("UPDATE due_index_row SET finished = true RETURNING 1")
    assert await create(api, "d") == [201]
    await api.sql("UPDATE due_index_row SET finished = false RETURNING 1")  # as a worker does, with no audit entry
    assert await create(api, "e") == [409]
