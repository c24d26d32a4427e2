"""Applying targets and calendars with schedules, plans, and the export of each."""

import json

import pytest

from schemas.secret_fields import SECTIONS, is_reference, secret_fields
from tests.support.api import T
from tests.support.identity import PrivateCa

YEARLY = {"recurrence": {"cron": "@yearly"}}
MINE = {"labels": {"team": "data"}}
HOOK = {"name": "hook", "endpoint": "https://hooks.example/T0/hush-path?key=hush-query", "headers": {"X-Key": "hush-1"}}
AUTH = {"type": "oauth2", "token_url": "https://id.example/t?hush-2", "client_id": "me", "client_secret": "hush-3"}
DAYS = {"name": "days", "dates": ["2031-12-25"], "names": {"2031-12-25": "Christmas"}}
JOB = {"name": "job", "recurrence": {"cron": "0 9 * * *"}, "target": "hook", "calendars": ["days"], **MINE}
DOCUMENT = {"schedules": [JOB], "calendars": [DAYS], "targets": [HOOK]}


async def apply(api, document, **options):
    return await api.post(f"{T}/apply", document | options)


async def export(api, tenant=T):
    return {section: await api.items(f"{tenant}/export/{section}", limit=2) for section in SECTIONS}


def outcomes(answer):
    return [(item["name"], item["outcome"], *item["changed"]) for item in answer["targets"] + answer["calendars"]]


async def test_everything_is_created_in_order_once_and_a_signing_secret_is_shown_once(api):
    planned = await apply(api, DOCUMENT, dry_run=True)
    assert "secret" not in planned["targets"][0]
    assert await export(api) == {"targets": [], "calendars": [], "schedules": []}

    done = await apply(api, DOCUMENT)
    assert outcomes(done) == outcomes(planned) == [("hook", "created"), ("days", "created")]
    assert done["created"] == ["job"] and done["targets"][0]["secret"].startswith("whsec_")
    assert "until you verify it" in done["targets"][0]["warnings"][0]

    audited = await api.items(f"{T}/audit")
    again = await apply(api, DOCUMENT)
    assert outcomes(again) == [("hook", "unchanged"), ("days", "unchanged")] and "whsec_" not in again.text
    assert await api.items(f"{T}/audit") == audited
    assert "hush" not in planned.text + done.text + json.dumps(audited)


@pytest.mark.parametrize("held_by_its_owner", [False, True])
async def test_the_runs_of_a_new_webhook_wait_until_it_is_verified(live, held_by_its_owner):
    api, world, receiver = live
    hook = {"name": "copy", "kind": "http", "endpoint": receiver.url}
    document = {"targets": [hook], "schedules": [{"name": "job", "target": "copy", **YEARLY}]}
    assert (await apply(api, document))["targets"][0]["warnings"] == ["its runs wait until you verify it"]
    assert (await apply(api, document))["targets"][0]["outcome"] == "unchanged"
    assert "held" not in (await export(api))["targets"][0]
    await api.post(f"{T}/schedules/job/run")
    await world.settle()
    assert [run["state"] for run in await api.items(f"{T}/runs")] == ["pending"]
    if held_by_its_owner:
        assert (await apply(api, {"targets": [hook | {"held": True}]}))["targets"][0]["changed"] == ["held"]

    await apply(api, {"targets": [hook | {"verified": True}]})
    await world.go(10)
    assert len(receiver.requests) == (0 if held_by_its_owner else 1)


async def test_the_operator_may_change_the_method_of_a_target_that_was_vouched_for(api):
    await apply(api, {"targets": [HOOK | {"verified": True}]})
    changed = await apply(api, {"targets": [HOOK | {"verified": True, "method": "PUT"}]})
    assert changed["targets"][0]["changed"] == ["method"]


async def test_one_bad_item_changes_nothing_and_each_is_named(api):
    bad = DOCUMENT | {"schedules": [JOB | {"zone": "Mars/Base"}]}
    assert (await apply(api, bad)).refused(422).startswith("schedules[0].zone")
    targets = [HOOK, HOOK, HOOK | {"name": "b", "headers": {"X-Key": "hush\n"}}, 7]
    refusal = await apply(api, {"targets": targets, "calendars": [{"name": "c", "dates": ["soon"]}]})
    fields = [fault["field"] for fault in refusal.json["errors"]]
    assert fields == ["targets[1].name", "targets[2].headers.X-Key", "targets[3]", "calendars[0].dates[0]"]
    assert "hush" not in refusal.text
    writer = api.using((await api.post(f"{T}/keys"))["key"])
    assert (
        (await apply(writer, {"targets": [HOOK | {"verified": True}]})).refused(403).startswith("targets[0].verified")
    )
    assert await export(api) == {"targets": [], "calendars": [], "schedules": []}


async def test_the_server_reads_no_environment_variable(api):
    refusal = await apply(api, {"targets": [HOOK | {"headers": {"X-Key": {"env": "PATH"}}}]})
    assert refusal.refused(422).startswith("targets[0].headers.X-Key: names an environment variable")


async def test_an_export_has_every_field_and_no_secret_and_applies_unchanged(api):
    tls = PrivateCa().tls()
    limits = {"timeout_s": 3.5, "rate_per_s": 2.5, "max_inflight": 4, "retry_statuses": [409], "held": True}
    hook = HOOK | {"kind": "http", "method": "PUT", "body": "payload", "content_type": "text/csv"}
    hook["auth"] = AUTH | {"token_url": "https://hush.example", "scope": "hush-6", "audience": "hush-7"}
    days = DAYS | {
        "description": "Office",
        "holidays": [{"country": "NO"}],
        "working_dates": ["2031-05-01"],
        "weekly": [{"days": ["sat"], "from": "22:00"}],
        "ranges": [{"from": "2031-07-01", "to": "2031-07-05"}],
        "covers_until": "2032-01-01",
    }
    job = JOB | {"delivery": {"path": "/7?t=hush-4", "headers": {"X-Plain": "hush-5"}}, "payload": {"env": "data"}}
    bare = [{"name": name, "kind": "http", "endpoint": "https://bare.example"} for name in "xy"]
    document = {"targets": [hook | limits | {"tls": tls}, *bare], "calendars": [days], "schedules": [job]}
    assert (await apply(api, document))["created"] == ["job"]

    exported = await export(api.using((await api.post(f"{T}/keys", {"scope": "read"}))["key"]))
    assert "hush" not in json.dumps(exported) and "BEGIN" not in json.dumps(exported)
    values = {
        "TARGET_HOOK_ENDPOINT": HOOK["endpoint"],
        "TARGET_HOOK_HEADER_X_KEY": "hush-1",
        "TARGET_HOOK_TOKEN_URL": "https://hush.example",
        "TARGET_HOOK_CLIENT_ID": "me",
        "TARGET_HOOK_SCOPE": "hush-6",
        "TARGET_HOOK_AUDIENCE": "hush-7",
        "TARGET_HOOK_CA": tls["ca"],
        "TARGET_HOOK_CLIENT_CERT": tls["client_cert"],
        "TARGET_HOOK_CLIENT_SECRET": "hush-3",
        "TARGET_HOOK_CLIENT_KEY": tls["client_key"],
        "SCHEDULE_JOB_PATH": "/7?t=hush-4",
        "SCHEDULE_JOB_HEADER_X_PLAIN": "hush-5",
    }
    for field in [each for section in SECTIONS for item in exported[section] for each in secret_fields(section, item)]:
        if is_reference(field.value):
            field.holder[field.key] = values.pop(field.value["env"])
    assert not values and exported == document
    again = await apply(api, exported)
    assert {item[1] for item in outcomes(again)} == {"unchanged"} and again["unchanged"] == ["job"]


async def test_names_that_look_alike_in_upper_case_get_variables_of_their_own(api):
    names = ["a-b", "a_b", "a.b", "A-b", "a", "a-header-x"]
    headers = {"X-Endpoint": "1", "X.Endpoint": "2"}
    await apply(api, {"targets": [HOOK | {"name": name, "headers": headers} for name in names]})
    variables = [
        each.value["env"] for item in (await export(api))["targets"] for each in secret_fields("targets", item)
    ]
    assert len(set(variables)) == len(variables) == 18


async def test_a_target_keeps_secrets_that_its_item_omits_and_a_new_url_waits(api):
    await apply(api, {"targets": [HOOK | {"auth": AUTH, "verified": True}]})
    moved = {"name": "hook", "endpoint": "https://hooks.example/new"}
    [first] = (await apply(api, {"targets": [moved]}))["targets"]
    assert first["changed"] == ["endpoint"] and len(first["warnings"]) == 3 and "old URL" in first["warnings"][2]
    assert (await apply(api, {"targets": [moved]}))["targets"][0]["outcome"] == "unchanged"
    [last] = (await apply(api, {"targets": [moved | {"headers": {}, "auth": None}]}))["targets"]
    assert last["changed"] == ["headers", "auth"]


async def test_a_dry_run_shows_the_runs_that_a_calendar_edit_moves(api):
    await apply(api, DOCUMENT | {"schedules": [JOB | {"on_excluded": "next"}]})
    day = (await api.get(f"{T}/schedules/job"))["next_run_at"]
    edit = {"calendars": [DAYS | {"dates": [day[:10], *DAYS["dates"]]}]}
    [calendar] = (await apply(api, edit, dry_run=True))["calendars"]
    assert calendar["changed"] == ["dates"] and [move["before"] for move in calendar["moves"]] == [day]
    assert (await api.get(f"{T}/schedules/job"))["next_run_at"] == day
    await apply(api, edit)
    assert (await api.get(f"{T}/schedules/job"))["next_run_at"] == calendar["moves"][0]["after"]


async def test_targets_and_calendars_are_pruned_only_on_request_and_only_if_their_section_is_there(api):
    await apply(api, DOCUMENT)
    for section in ("targets", "calendars"):
        assert f"no `{section}`" in (await apply(api, {"schedules": []}, prune={section: True})).refused(422)
        assert "in use" in (await apply(api, {section: []}, prune={section: True})).refused(409)
    assert "no `schedules`" in (await apply(api, {"targets": []}, prune=MINE)).refused(422)
    empty = {section: [] for section in SECTIONS}
    assert outcomes(await apply(api, empty, prune=MINE, dry_run=True)) == []
    done = await apply(api, empty, prune=MINE | {"targets": True, "calendars": True})
    assert outcomes(done) == [("hook", "deleted"), ("days", "deleted")] and await export(api) == empty


async def test_a_plan_outlasts_time_and_edits_that_it_does_not_touch_and_applies_once(api, clock):
    rules = {"timer": {"in": "PT1H"}, "poll": {"every": "PT5M"}, "soon": {"at": f"{clock.moment:%Y-%m-%dT%H}:59:59Z"}}
    document = DOCUMENT | {"schedules": [{"name": name, "recurrence": rule} for name, rule in rules.items()]}
    plan = (await apply(api, document, dry_run=True, prune=MINE))["plan"]
    clock.advance(hours=3)
    await api.put(f"{T}/schedules/theirs", YEARLY)
    assert (await apply(api, document, plan=plan, prune=MINE))["created"] == list(rules)
    assert (await apply(api, document, plan=plan, prune=MINE)).json["type"].endswith("plan_changed")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("schedules/new", YEARLY | MINE),
        ("schedules/old", YEARLY | MINE | {"description": "still wanted"}),
        ("schedules/job", {key: value for key, value in JOB.items() if key != "name"} | {"description": "theirs"}),
        ("schedules/same", YEARLY | {"description": "theirs"}),
        ("schedules/also-moved", YEARLY | {"calendars": ["days"]}),
        ("targets/hook", {"kind": "http", "endpoint": HOOK["endpoint"], "timeout_s": 7}),
        ("calendars/days", {"dates": ["2031-01-01"]}),
    ],
)
async def test_a_plan_is_refused_after_another_clients_edit_and_nothing_changes(api, path, body):
    same = {"name": "same", **YEARLY}
    await apply(api, DOCUMENT | {"schedules": [JOB, same, {"name": "old", **YEARLY, **MINE}]})
    document = {
        "targets": [HOOK | {"timeout_s": 5}],
        "calendars": [DAYS | {"dates": []}],
        "schedules": [JOB | {"description": "mine"}, same],
        "prune": MINE,
    }
    plan = (await apply(api, document, dry_run=True))["plan"]
    assert (await apply(api, document | {"targets": [HOOK | {"timeout_s": 6}]}, plan=plan)).status == 409
    assert (await api.put(f"{T}/{path}", body)).status < 300
    before = await export(api), await api.items(f"{T}/audit")
    assert "plan has changed" in (await apply(api, document, plan=plan)).refused(409)
    assert (await export(api), await api.items(f"{T}/audit")) == before


async def test_a_value_in_another_spelling_is_refused_and_not_guessed_at(api):
    spellings = [{"timeout_s": "2.5"}, {"method": "Put."}, {"retry_statuses": ["409"]}, {"remarks": "checked"}]
    dates = ["01/02/2031", "31.01.2031", "2031/01/31", "31 Jan 2031"]
    targets = [HOOK | each | {"name": f"t{index}"} for index, each in enumerate(spellings)]
    calendars = [{"name": f"c{index}", "dates": [each]} for index, each in enumerate(dates)]
    assert len((await apply(api, {"targets": targets, "calendars": calendars})).json["errors"]) == 8


async def test_items_with_the_same_rule_keep_their_own_anchors_zones_and_options(api, clock):
    poll = {"recurrence": {"every": "PT5M"}}
    anchor = (await api.put(f"{T}/schedules/a", poll))["recurrence"]["anchor"]
    clock.advance(seconds=7)
    items = {"a": {}, "b": {}, "c": {"zone": "Asia/Tokyo"}, "d": {"jitter_s": 3}}
    await apply(api, {"schedules": [{"name": name, **poll, **more} for name, more in items.items()]})
    saved = await api.items(f"{T}/schedules")
    assert [(each["recurrence"]["anchor"] == anchor, each["zone"], each["jitter_s"]) for each in saved] == [
        (True, "UTC", 0),
        (False, "UTC", 0),
        (False, "Asia/Tokyo", 0),
        (False, "UTC", 3),
    ]


async def test_a_plan_does_not_undo_a_pause_that_came_after_it(api):
    document = {"schedules": [{"name": "job", **YEARLY, "paused": False}]}
    await apply(api, document)
    await api.post(f"{T}/schedules/job/pause", {"reason": "holiday"})
    plan = (await apply(api, document, dry_run=True))["plan"]
    await api.post(f"{T}/schedules/job/resume")
    await api.post(f"{T}/schedules/job/pause", {"reason": "incident"})
    assert "plan has changed" in (await apply(api, document, plan=plan)).refused(409)
