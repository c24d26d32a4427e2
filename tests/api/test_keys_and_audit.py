"""Keys that expire, a repeated request for a key, and who the audit trail names."""

from datetime import timedelta

from scheduler.operations import keys
from scheduler.storage import actor_names
from scheduler.storage import keys as stored_keys
from tests.support.api import START, T

DAILY = {"recurrence": {"cron": "0 9 * * *"}}
SOON = "2027-01-05T09:00:00Z"


async def test_a_key_stops_at_its_expiry_and_then_leaves_room_for_another(api, clock, monkeypatch):
    monkeypatch.setattr(keys, "MAX_KEYS", 1)
    assert "expires_at: must be in the" in (await api.post(f"{T}/keys", {"expires_at": START.isoformat()})).refused(422)
    user = api.using((await api.post(f"{T}/keys", {"expires_at": SOON}))["key"])
    clock.advance(minutes=29, seconds=59)
    assert (await user.get("/v1/whoami"))["expires_at"].startswith("2027-01-05T09:00:00")
    assert (await api.post(f"{T}/keys")).status == 409

    clock.advance(seconds=1)
    refusal = await user.get(f"{T}/schedules")
    assert "the key expired at 2027-01-05T09:00:00" in refusal.refused(401)
    assert refusal.json["type"].endswith(":token_expired")
    assert (await api.post(f"{T}/keys")).status == 201
    assert sorted(key["expired"] for key in await api.items(f"{T}/keys")) == [False, True]


async def test_a_key_that_expires_cannot_make_one_that_outlives_it(api):
    first = await api.post(f"{T}/keys", {"expires_at": SOON})
    user = api.using(first["key"])
    assert (await user.post(f"{T}/keys"))["expires_at"] == first["expires_at"]
    assert "your own key expires" in (await user.post(f"{T}/keys", {"expires_at": "2028-01-01T00:00:00Z"})).refused(422)


async def test_a_repeated_request_gets_the_same_key_which_is_stored_nowhere(api):
    once = {"Idempotency-Key": "lost answer"}
    first, again = [await api.post(f"{T}/keys", {"expires_at": SOON}, headers=once) for _ in range(2)]
    assert (again.status, again.json, again.headers["Idempotent-Replayed"]) == (201, first.json, "true")
    assert len(await api.items(f"{T}/keys")) == 1
    assert first["key"] not in str(await api.sql("SELECT * FROM idempotency_key"))

    other = api.using((await api.post(f"{T}/keys"))["key"])
    assert (await other.post(f"{T}/keys", {"expires_at": SOON}, headers=once)).status == 409
    await api.delete(f"{T}/keys/{first['id']}")
    assert "revoked" in (await api.post(f"{T}/keys", {"expires_at": SOON}, headers=once)).refused(409)


async def test_the_audit_trail_names_a_key_after_its_revocation_and_filters_by_actor_and_time(api, clock):
    made = await api.post(f"{T}/keys", {"description": "Deploy bot"})
    impostor = api.using((await api.post(f"{T}/keys", {"description": "operator"}))["key"])
    for name, user in (("a", api.using(made["key"])), ("b", api.using(made["key"])), ("c", impostor)):
        clock.advance(hours=1)
        await user.put(f"{T}/schedules/{name}", DAILY)
    await api.delete(f"{T}/keys/{made['id']}")

    async def found(path=T, **query):
        return [(entry["subject"], entry["actor_name"]) for entry in await api.items(f"{path}/audit", limit=1, **query)]

    both = [("b", "Deploy bot"), ("a", "Deploy bot")]
    assert await found(actor=f"key:{made['id']}") == await found(actor="deploy BOT") == both
    assert await found(since="2027-01-05T09:30:00Z", until="2027-01-05T10:30:00Z") == both
    assert await found(actor="Deploy bot", since="2027-01-05T09:30:01Z") == both[:1]
    assert await found(f"{T}/schedules/a", actor="Deploy bot") == both[1:]
    assert {name for _, name in await found(actor="operator")} == {None}
    assert await found(actor="nobody") == []
    assert "since" in (await api.get(f"{T}/audit", since="yesterday")).refused(422)
    assert "actor" in (await api.get(f"{T}/audit", actor="\0")).refused(422)


async def test_expired_keys_and_names_are_forgotten_only_once_no_audit_entry_needs_them(api):
    used = await api.post(f"{T}/keys", {"description": "used", "expires_at": SOON})
    await api.post(f"{T}/keys", {"description": "unused", "expires_at": SOON})
    await api.using(used["key"]).put(f"{T}/schedules/a", DAILY)
    async with api.resources.database.connection() as conn:
        assert await stored_keys.forget_expired(conn, START + timedelta(days=1), 10) == 2
        assert await actor_names.expire(conn, START + timedelta(days=2), 10) == 1
    assert (await api.items(f"{T}/audit"))[0]["actor_name"] == "used"
