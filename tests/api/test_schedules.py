import asyncio

import pytest

from tests.support.api import T

S = f"{T}/schedules/report"
DAILY = {"recurrence": {"cron": "0 9 * * *"}}


async def names(api, **query):
    return [item["name"] for item in await api.items(f"{T}/schedules", **query)]


async def event_types(api):
    return [row["type"] for row in await api.sql("SELECT body::json ->> 'type' AS type FROM outbox ORDER BY id")]


async def test_put_creates_then_replaces_and_an_identical_put_changes_nothing(api):
    created = await api.put(S, {**DAILY, "zone": "Europe/Paris", "payload": {"a": [1]}})
    assert created.status == 201
    assert (created["version"], created["state"], created["action"]) == (1, "live", "event")
    assert (created["next_run_at"], created["payload"]) == ("2027-01-06T08:00:00Z", {"a": [1]})
    assert "09:00" in created["summary"]
    assert (await api.get(S)).json == created.json

    replaced = await api.put(S, DAILY)
    assert (replaced.status, replaced["version"], replaced["zone"], replaced["payload"]) == (200, 2, "UTC", None)
    assert (await api.put(S, DAILY))["version"] == 2
    assert await event_types(api) == ["schedule.created", "schedule.updated"]
    assert [(v["version"], v["zone"]) for v in await api.items(f"{S}/versions", limit=1)] == [
        (2, "UTC"),
        (1, "Europe/Paris"),
    ]


async def test_patch_replaces_only_the_fields_that_it_names(api):
    await api.put(S, {**DAILY, "payload": {"a": 1}, "labels": {"x": "1"}, "description": "old", "jitter_s": 5})
    patched = await api.patch(S, {"labels": {"y": "2"}, "description": None})
    assert [patched[name] for name in ("labels", "description", "payload", "jitter_s")] == [
        {"y": "2"},
        None,
        {"a": 1},
        5,
    ]
    assert (await api.patch(S, {"recurrence": {"every": "PT1H"}}))["next_run_at"] == "2027-01-05T09:30:00Z"
    assert (await api.patch(S))["version"] == 3
    assert "recurrence" in (await api.patch(S, {"recurrence": None})).refused(422)
    (await api.patch(f"{T}/schedules/other", {})).refused(404)


async def test_a_dry_run_shows_the_instants_added_and_removed_and_stores_nothing(api):
    await api.put(S, DAILY)
    edit = await api.put(S, {"recurrence": {"cron": "0 10 * * *"}}, dry_run="true")
    assert (edit["outcome"], edit["changed"]) == ("updated", ["recurrence"])
    assert (edit["added"][0], edit["removed"][0]) == ("2027-01-05T10:00:00Z", "2027-01-05T09:00:00Z")
    assert (await api.get(S))["version"] == 1


async def test_a_payload_comes_back_with_its_numbers_exact_and_is_stored_encrypted(api):
    payload = '{"big":123456789012345678901234567890,"fine":0.12345678901234567890123,"text":"top-secret"}'
    await api.put(S, b'{"recurrence":{"cron":"0 9 * * *"},"payload":%s}' % payload.encode())
    assert payload in (await api.patch(S, {"jitter_s": 1})).text
    assert all(b"top-secret" not in row["payload_ref"] for row in await api.sql("SELECT * FROM trigger_version"))
    assert "top-secret" not in (await api.get(f"{T}/audit")).text


async def test_pause_resume_and_delete_are_shown_and_audited(api):
    await api.put(S, DAILY)
    paused = await api.post(f"{S}/pause", {"reason": "audit"})
    assert (paused["pause"], paused["next_run_at"]) == ({"actor": "operator", "reason": "audit"}, None)
    assert (await api.post(f"{S}/resume"))["next_run_at"] == "2027-01-05T09:00:00Z"
    assert (await api.delete(S)).status == 204
    (await api.get(S)).refused(404)
    actions = [entry["action"] for entry in await api.items(f"{S}/audit", limit=3)]
    assert actions == ["schedule.delete", "schedule.resume", "schedule.pause", "schedule.create"]


async def test_if_match_takes_an_etag_a_version_or_a_star(api):
    (await api.put(S, DAILY, headers={"If-Match": "*"})).refused(412)
    etag = (await api.put(S, DAILY, headers={"If-None-Match": "*"})).headers["ETag"]
    (await api.put(S, DAILY, headers={"If-None-Match": "*"})).refused(412)
    for jitter_s, tag in enumerate([etag, "2", '"9", "3"', "*"], 1):
        assert (await api.patch(S, {"jitter_s": jitter_s}, headers={"If-Match": tag}))["version"] == jitter_s + 1
    for method, path in [
        ("PATCH", S),
        ("DELETE", S),
        *(("POST", f"{S}/{verb}") for verb in ("pause", "resume", "run")),
    ]:
        (await api.request(method, path, headers={"If-Match": etag})).refused(412)
    await api.delete(S)
    assert (await api.put(S, DAILY)).headers["ETag"] != etag


async def test_of_concurrent_edits_from_one_etag_exactly_one_wins(api):
    headers = {"If-Match": (await api.put(S, DAILY)).headers["ETag"]}
    replies = await asyncio.gather(*(api.patch(S, {"jitter_s": n}, headers=headers) for n in range(1, 6)))
    assert sorted(reply.status for reply in replies) == [200, 412, 412, 412, 412]


async def test_the_list_pages_by_name_and_filters(api):
    await api.put(f"{T}/targets/hook", {"kind": "http", "endpoint": "http://127.0.0.1/hook", "verified": True})
    await api.put(f"{T}/schedules/c", {**DAILY, "labels": {"team": "a", "tier": "x=1"}, "target": "hook"})
    await api.put(f"{T}/schedules/a_1", {**DAILY, "labels": {"team": "a"}, "description": "Sends 100% of Invoices"})
    await api.put(f"{T}/schedules/b", DAILY)
    await api.post(f"{T}/schedules/b/pause")
    for _ in range(2):
        await api.put(f"{T}/schedules/gone", DAILY)
        await api.delete(f"{T}/schedules/gone")
    assert await names(api, limit=1) == ["a_1", "b", "c"]
    assert await names(api, state="paused") == ["b"]
    assert await names(api, state="deleted", limit=1) == ["gone", "gone"]
    assert await names(api, label="team=a") == ["a_1", "c"]
    assert await names(api, label=["team=a", "tier=x=1"]) == ["c"]
    assert await names(api, target="hook") == ["c"]
    for text in ("invoices", "%", "_", "A_1"):
        assert await names(api, q=text) == ["a_1"]


async def test_a_page_of_large_schedules_ends_early(api):
    large = [{**DAILY, "name": f"s{n:02}", "payload": "x" * 250_000} for n in range(40)]
    await api.post(f"{T}/apply", {"schedules": large})
    first = await api.get(f"{T}/schedules")
    assert len(first["items"]) == 9
    assert [each["name"] for each in await api.items(f"{T}/schedules")] == [each["name"] for each in large]


@pytest.mark.parametrize("calendars", ["7", "[[]]"])
async def test_damaged_calendar_names_do_not_break_the_list(api, calendars):
    await api.put(S, DAILY)
    await api.sql(f"UPDATE trigger_version SET calendars = '{calendars}'")
    [shown] = await api.items(f"{T}/schedules")
    assert shown["warnings"][0].startswith("the stored rule cannot be read")


async def test_a_damaged_schedule_is_shown_with_warnings_and_can_be_replaced(api):
    await api.put(S, {**DAILY, "payload": 1})
    await api.sql("""UPDATE trigger_version SET recurrence = '{"cron": "bad"}', payload_ref = 'junk'""")
    [shown] = await api.items(f"{T}/schedules")
    assert [warning.partition(":")[0] for warning in shown["warnings"]] == [
        "the stored rule cannot be read",
        "the payload cannot be read",
    ]
    assert (await api.put(S, DAILY))["warnings"] == []


@pytest.mark.parametrize("prune", [{"by": "git"}, {"labels": {"by": "git"}}])
async def test_apply_prunes_only_within_its_labels(api, prune):
    def item(name, **more):
        return {"name": name, **DAILY, "labels": {"by": "git"}, **more}

    await api.post(f"{T}/apply", {"schedules": [item("a"), item("b"), item("c"), item("manual", labels={})]})
    wanted = {"schedules": [item("a"), item("b", jitter_s=1), item("d")], "prune": prune}
    plan = (await api.post(f"{T}/apply", {**wanted, "dry_run": True})).json
    assert plan.pop("plan").startswith("plan_")
    assert plan == {
        "dry_run": True,
        "created": ["d"],
        "updated": ["b"],
        "unchanged": ["a"],
        "deleted": ["c"],
        "paused": [],
        "resumed": [],
        "past": [],
        "changed": {"b": ["jitter_s"]},
        "warnings": {},
        "runs_cancelled": 0,
    }
    assert await names(api) == ["a", "b", "c", "manual"]
    assert (await api.post(f"{T}/apply", wanted)).json == {**plan, "dry_run": False}
    assert await names(api) == ["a", "b", "d", "manual"]


@pytest.mark.parametrize("items_per_part", [1, 10])
async def test_apply_lists_every_bad_item_and_saves_none(api, monkeypatch, items_per_part):
    monkeypatch.setattr("scheduler.operations.drafter.ITEMS_PER_PART", items_per_part)
    items = [{"name": "a", **DAILY, "colour": 1}, {"name": "b", **DAILY}, {"name": "c", **DAILY, "zone": "Mars"}, 7]
    refusal = await api.post(f"{T}/apply", {"schedules": items})
    assert "(schedule c)" in refusal.refused(422)
    fields = [fault["field"] for fault in refusal.json["errors"]]
    assert fields == ["schedules[0].colour", "schedules[2].zone", "schedules[3]"]
    assert "schedules[1].zone" in (await api.post(f"{T}/apply", {"schedules": items[1:3]})).refused(422)
    for empty in ({}, {"labels": {}}):
        assert "prune" in (await api.post(f"{T}/apply", {"schedules": [], "prune": empty})).refused(422)
    assert await names(api) == []
