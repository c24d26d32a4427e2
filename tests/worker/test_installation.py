"""What the database records for all processes, and what a worker does when the fault is its own."""

from contextlib import asynccontextmanager

import pytest

from scheduler.key_ring import KeyRing
from scheduler.operations import installation
from scheduler.operations.monitor import Monitor
from scheduler.settings import Settings
from scheduler.storage import installation as stored
from scheduler.worker.capabilities import Capabilities
from schemas.errors import Misconfigured
from tests.support.processes import SECRET_KEYS, TOKEN
from tests.support.waiting import eventually

NEW_KEY = "the-key-that-takes-over-0123456789abcdef"
DAMAGE = """UPDATE trigger_version SET recurrence = '{"cron": "garbage"}' WHERE name LIKE %s"""


def settings_of(world, **given):
    return Settings(**{"database_url": world.database_url, "secret_keys": SECRET_KEYS, "token": TOKEN} | given)


async def start(world, role="worker", **given):
    """Admits a process that ends at once, and gives its settings."""
    async with world.resources.database.connection() as conn:
        settings = installation.completed(settings_of(world, **given), await stored.settings(conn))
        await installation.join(conn, installation.described("brief", [role], settings), world.now)
    return settings


@asynccontextmanager
async def running(world, name, *keys):
    monitor = Monitor(name, ["api"], settings_of(world, secret_keys=",".join(keys)))
    async with monitor.running():
        yield monitor
    connected = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE %s"

    async def has_ended():
        return not await world.sql(connected, f"%process {name}")

    await eventually(has_ended)


async def a_year_of_history(world):
    await world.put(at="2027-01-05T12:00:00Z")
    await world.go(to="12:00:00")
    world.move(days=360)
    await world.sql("DELETE FROM installation_setting")


async def kept(world):
    await world.finish("retention")
    return len(await world.story()), len(await world.sql("SELECT 1 FROM audit_entry WHERE tenant_id = 'acme'"))


async def test_retention_shortens_only_by_the_command_even_when_nothing_was_recorded_yet(world):
    await a_year_of_history(world)
    for given in [{"audit_days": 30}, {"history_days": 365}, {"history_days": 7, "audit_days": 7}]:
        await start(world, **given)
        assert await kept(world) == (1, 1)
    assert (await start(world)).history_days == 365

    async with world.resources.database.connection() as conn:
        for name in ("history_days", "audit_days"):
            await installation.change(conn, name, 30, "operator", world.now)
    assert await kept(world) == (0, 0)
    audited = await world.sql("SELECT subject, prior_value FROM audit_entry WHERE actor = 'operator'")
    assert audited == [{"subject": "history_days", "prior_value": 365}, {"subject": "audit_days", "prior_value": 400}]


async def test_a_longer_retention_does_not_claim_the_days_that_are_already_dropped(world):
    await world.put(cron="0 12 * * *")
    for _ in range(5):
        await world.go(days=1)
    await world.record(history_days=2)
    await world.finish("retention")
    await start(world, history_days=365)
    async with world.resources.database.connection() as conn:
        world.resources.history = installation.history_kept(await stored.settings(conn), world.now, None)
    assert world.resources.history.days == 2
    assert await world.faults() == []


@pytest.mark.parametrize("name", ["platform_topic", "group_prefix", "platform_type_suspended"])
async def test_the_first_name_holds_for_processes_that_set_none_and_refuses_another(world, name):
    await start(world, "streams", **{name: "first"})
    assert getattr(await start(world, "streams"), name) == "first"
    with pytest.raises(Misconfigured, match=f"DUECOURSE_{name.upper()} is other, but this installation uses first"):
        await start(world, "streams", **{name: "other"})


async def test_a_rolling_rotation_is_admitted_step_by_step_and_no_step_can_be_skipped(world):
    async with running(world, "old", SECRET_KEYS):
        with pytest.raises(Misconfigured, match="with which old"):
            await start(world, secret_keys=NEW_KEY)
        await world.put(cron="* * * * *", payload="private")
        await start(world, secret_keys=f"{SECRET_KEYS},{NEW_KEY}")
        with pytest.raises(Misconfigured, match="would write what the running process old"):
            await start(world, secret_keys=f"{NEW_KEY},{SECRET_KEYS}")
    async with running(world, "reads-both", SECRET_KEYS, NEW_KEY), running(world, "writes-new", NEW_KEY, SECRET_KEYS):
        with pytest.raises(Misconfigured, match="with which writes-new"):
            await start(world)
    with pytest.raises(Misconfigured, match="which encrypts 1 stored values"):
        await start(world, secret_keys=NEW_KEY)

    async with world.resources.database.connection() as conn:
        assert await installation.forget_key(conn, KeyRing([SECRET_KEYS]).ids[0], "operator", world.now) == 1
    await start(world, secret_keys=NEW_KEY)


async def test_a_process_that_missed_a_new_key_stops_and_fails_nothing(world, hook):
    await world.put(cron="* * * * *", payload="private")
    await world.put("webhook", cron="0 0 1 1 *", target="hook")
    await world.run_now("webhook")
    await world.new_worker(secret_keys=[NEW_KEY])
    async with running(world, "cut-off", NEW_KEY) as monitor:
        await world.record(secret_keys=KeyRing([SECRET_KEYS, NEW_KEY]).ids)
        assert "DUECOURSE_SECRET_KEYS lacks the key" in str(await eventually(monitor.obstacle))
    world.move(60)
    for loop in ("tick", "dispatch"):
        with pytest.raises(Misconfigured, match="DUECOURSE_SECRET_KEYS lacks the key"):
            await world.step(loop)

    await world.new_worker()
    await world.settle()
    assert (await world.story(), len(hook.requests)) == (["09:01:00 succeeded"], 1)


async def paused(world):
    return [row["name"] for row in await world.sql("SELECT name FROM trigger WHERE state = 'paused' ORDER BY name")]


async def test_a_worker_that_can_decide_almost_nothing_pauses_nothing_and_gives_way(world):
    await world.put_many(8, recurrence={"cron": "* * * * *"})
    await world.put("healthy", cron="* * * * *")
    await world.sql(DAMAGE, "job-%")
    await world.go(60)
    assert (await paused(world), await world.story("healthy")) == ([], ["09:01:00 succeeded"])
    assert "cannot decide most schedules" in world.worker.context.capabilities.fault

    await world.step("leases")
    assert len(world.worker.context.partitions) == 64  # there is no other
    await world.sql("INSERT INTO worker VALUES ('other', '', now(), now() + interval '8 s')")
    await world.step("leases")
    assert world.worker.context.partitions == {}


@pytest.mark.parametrize(("damaged", "others"), [(1, 0), (8, 3)])
async def test_damaged_schedules_are_paused_even_when_they_are_alone_in_their_batch(world, damaged, others):
    await world.put_many(damaged, recurrence={"cron": "* * * * *"})
    for number in range(others):
        await world.put(f"yearly-{number}", cron="0 0 1 1 *")
    await world.sql(DAMAGE, "job-%")
    await world.go(60)
    assert (len(await paused(world)), world.worker.context.capabilities.fault) == (damaged, None)


def test_a_worker_gives_way_only_to_one_that_has_what_it_lacked():
    capabilities = Capabilities(["report"])
    capabilities.note_lack("target", frozenset(["10.0.0.0/8"]))
    assert not capabilities.gives_way_to([frozenset(["report"])])
    assert capabilities.gives_way_to([frozenset(["report"]), frozenset(["10.0.0.0/8"])])
    assert (capabilities.may_try("target"), capabilities.may_try("another")) == (False, True)


async def test_a_key_in_use_cannot_be_forgotten_and_a_stale_shell_cannot_undo_a_rotation(world):
    await start(world)
    old, new = KeyRing([SECRET_KEYS, NEW_KEY]).ids
    async with running(world, "rotated", NEW_KEY, SECRET_KEYS), world.resources.database.connection() as conn:
        with pytest.raises(Misconfigured, match="is not lost: the running process rotated"):
            await installation.forget_key(conn, new, "operator", world.now)
        with pytest.raises(Misconfigured, match=f"writes with {new}"):
            await installation.admit_writing_key(conn, old, "operator", world.now)
        await installation.admit_writing_key(conn, new, "operator", world.now)
