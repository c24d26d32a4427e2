"""What each type of command does, and what is rejected."""

import json
import logging
from datetime import timedelta

from scheduler.storage import rejected_commands
from tests.support.world import at


async def test_put_sets_and_moves_a_timer_and_delete_cancels_it(rig, world):
    await rig.read(
        rig.command("put", "kept", after="PT10S", payload={"n": 1}),
        rig.command("put", "moved", after="PT10S"),
        rig.command("put", "cancelled", after="PT10S"),
    )
    await rig.read(
        rig.command("put", "moved", after="PT20S", occurred_at=at("08:59:55")),
        rig.command("delete", "cancelled"),
        rig.command("delete", "never-set"),
    )
    world.move(to="09:00:30")
    await rig.read()
    await world.settle()
    assert await world.story("kept") == ["09:00:11 succeeded"]
    assert await world.story("moved") == ["09:00:15 succeeded"]
    assert await world.story("cancelled") == []
    created = (await world.data("created"))[0]
    assert (created["actor"], created["recurrence"]) == ("commands", {"at": "2027-01-05T09:00:11Z"})
    fired = {each["schedule_name"]: each["payload"] for each in await world.data("triggered")}
    assert fired == {"kept": {"n": 1}, "moved": None}
    assert await rig.rejected() == await world.faults() == []


async def test_changes_to_one_name_within_a_batch_keep_their_order_in_events_and_audit(rig, world):
    await world.put("job", cron="0 0 * * *", payload="old")
    commands = [
        rig.command("put", cron="0 0 * * *", payload="old"),
        rig.command("put", cron="0 0 * * *", payload="new"),
        rig.command("put", cron="0 0 * * *", payload="new"),
        rig.command("delete"),
        rig.command("put", after="PT5S", payload=1),
        rig.command("put", after="PT6S", payload=2),
    ]
    for _ in range(10):
        commands += [rig.command("put", "other", after="P1D"), rig.command("delete", "other")]
    await rig.read(*commands)
    expected = ["create job", "update job", "delete job", "create job", "update job"]
    expected += ["create other", "delete other"] * 10
    assert await rig.audit() == expected
    assert [f"{each['type'][9:-1]} {each['data']['schedule_name']}" for each in await world.events()] == expected
    world.move(10)
    await rig.read()
    await world.settle()
    assert [each["payload"] for each in await world.data("triggered")] == [2]
    assert await world.faults() == []


async def test_pause_resume_run_and_report_are_the_apis_operations(rig, world):
    await rig.read(
        rig.command("put", cron="0 0 * * *", completion="reported"),
        rig.command("pause", reason="maintenance"),
        rig.command("resume"),
        rig.command("run"),
        rig.command("pause", "missing"),
    )
    await world.settle()
    [run] = await world.runs()
    await rig.read(
        rig.command("run.report", None, run_id=run["id"], state="failed", cause="disk \0 full"),
        rig.command("run.report", None, run_id=run["id"], state="succeeded"),
    )
    assert await world.story() == ["09:00:00 manual failed reported"]
    assert await rig.audit() == ["create job", "pause job", "resume job", "run.start job", "run.outcome job"]
    assert (await world.data("paused"))[0]["reason"] == "maintenance"
    assert [row["code"] for row in await rig.rejected()] == ["not_found", "outcome_already_reported"]


async def test_a_pause_ends_at_its_until_and_is_rejected_once_that_has_passed(rig, world):
    await world.put(cron="0 * * * *")
    await rig.read(*(rig.command("pause", until=f"2027-01-05T{hour}:00:00Z") for hour in ("11", "08")))
    await world.go(to="11:00:00")
    assert await world.story() == ["11:00:00 succeeded"]
    assert [row["code"] for row in await rig.rejected()] == ["invalid"]


async def test_a_repeated_id_is_ignored_for_24_hours_and_only_within_its_tenant(rig, world):
    await world.put(cron="0 0 1 1 *")
    await world.put(cron="0 0 1 1 *", tenant="other")
    run = rig.command("run", id="once")
    await rig.read(run, run, rig.command("run", tenant="other", id="once"))
    for hours in (12, 11.9):
        world.move(hours=hours)
        await world.step("retention")
        await rig.read(run)
    assert (len(await world.runs()), len(await world.runs(tenant="other"))) == (1, 1)
    world.move(hours=0.2)
    await rig.read(run)
    assert len(await world.runs()) == 2
    for _ in range(4):
        world.move(hours=12)
        await world.step("retention")
    assert [await world.sql(f"SELECT * FROM command_id_{number}") for number in range(4)] == [[]] * 4


async def test_the_quota_counts_each_command_in_order_and_what_the_api_added_meanwhile(rig, world):
    await world.set_tenant(quota_triggers=3)
    await rig.read(rig.command("put", "a", after="P1D"))
    await world.put("by-api", cron="0 0 * * *")
    await rig.read(rig.command("put", "b", after="P1D"))
    await rig.read(rig.command("put", "c", after="P1D", id="retried"))
    await rig.read(
        rig.command("put", "b", after="P2D"),
        rig.command("delete", "a"),
        rig.command("put", "c", after="P1D", id="retried"),
        rig.command("put", "d", after="P1D"),
    )
    assert (await rig.audit())[2:] == ["create b", "update b", "delete a", "create c"]
    refused = [(row["schedule_name"], row["code"]) for row in await rig.rejected()]
    assert refused == [("c", "quota_triggers"), ("d", "quota_triggers")]


async def test_a_suspended_tenant_can_cancel_but_not_create(rig, world):
    await rig.read(rig.command("put", after="P1D"))
    await world.set_status("suspended")
    await rig.read(rig.command("put", "new", after="P1D"), rig.command("run"), rig.command("delete"))
    assert [row["code"] for row in await rig.rejected()] == ["tenant_suspended"] * 2
    assert await rig.audit() == ["create job", "delete job"]


async def test_a_command_waits_for_the_platform_event_that_provisions_its_tenant(rig, world):
    await world.sql("INSERT INTO projection_progress (consumer_group, current_at) VALUES ('s', %s)", at("08:00:00"))
    rig.topic.send(*(rig.command("put", tenant=name, after="P1D") for name in ("new", "nobody", "acme")), partition=0)
    await rig.until(rig.audit)
    assert await rig.rejected() == []
    await world.set_status("active", "new")
    await world.sql("UPDATE projection_progress SET current_at = %s", world.now)
    await rig.read()
    assert await rig.audit("new") == ["create job"]
    assert [(row["tenant_id"], row["code"]) for row in await rig.rejected()] == [("nobody", "unknown_tenant")]


async def test_a_put_waits_while_its_tenants_outbox_is_full(rig, world):
    await world.set_tenant("other")
    await world.sql("INSERT INTO outbox_overflow VALUES ('acme', 0)")
    rig.topic.send(rig.command("put", after="P1D"), rig.command("put", tenant="other", after="P1D"), partition=0)
    await rig.until(lambda: rig.audit("other"))
    assert await rig.audit() == []
    await world.sql("DELETE FROM outbox_overflow")
    await rig.read()
    assert (await rig.audit(), await rig.rejected()) == (["create job"], [])


async def test_bad_records_are_kept_with_their_cause_without_their_payload_and_block_nothing(rig, world, caplog):
    caplog.set_level(logging.DEBUG)

    def put(id, **changes):
        return rig.command("put", id=id, **{"after": "P1D", "payload": {"hush": "hush"}} | changes)

    def text(id, old, new):
        return "acme", json.dumps(put(id)).encode().replace(old, new)

    nested = b"[" * 100 + b"]" * 100
    cases = [
        (("acme", None), None, "value: is missing; a tombstone"),
        (("acme", b""), None, "value: is not valid JSON"),
        (("acme", b"[1]"), None, "value: must be a JSON object"),
        ((b"\xff\0", b"\xfe hush"), None, "value: is not valid UTF-8"),
        (text("latin", b'"hush"}', b'"hush\xe9"}'), "latin", "value: is not valid UTF-8"),
        (text("nul", b'"hush"}', rb'"\u0000"}'), "nul", "data.payload: contains a NUL"),
        (text("twice", b'"hush"}', b'1, "hush": 2}'), "twice", "value: has a duplicate key"),
        (text("deep", b'"hush"}', nested + b"}"), "deep", "value: has nesting deeper than 64"),
        (("acme", b"[" * 200_000), None, "value: has nesting deeper than 64"),
        (put("huge", payload="hush" * 100_000), "huge", "data.payload: is 400,002 bytes"),
        (put("x") | {"id": 7}, None, "id: must be a valid string"),
        (put("type") | {"type": "schedule.explode"}, "type", "type: must be one of schedule.put"),
        (put("naive") | {"occurred_at": "2027-01-05T09:00:00"}, "naive", "occurred_at: must be an RFC 3339 time"),
        (put("ahead", occurred_at=world.now + timedelta(days=2)), "ahead", "occurred_at: is more than 24 hours"),
        (put("zero") | {"occurred_at": "1970-01-01T00:00:00Z"}, "zero", "data.recurrence.in: is beyond the retention"),
        (("other", json.dumps(put("key"))), "key", "key: the record's key must be its tenant_id"),
        ((None, json.dumps(put("keyless") | {"tenant_id": 7})), "keyless", "tenant_id: must be a valid string"),
        (put("name", name="a b"), "name", "data.name: must be 1 to 128"),
        (put("field", colour="red"), "field", "data.colour: is unknown"),
        (put("months", after="P1M"), "months", "data.recurrence.in: in cannot count months"),
        (put("far", after="P9999999D"), "far", "data.recurrence.in: never fires"),
        (put("target", target="none"), "target", "data.target: there is no target none"),
        (put("nobody", tenant="nobody"), "nobody", "tenant_id: there is no tenant nobody"),
    ]
    await rig.read(*(record for record, _, _ in cases), put("good") | {"source": "billing"}, partition=1)
    rows = sorted(await rig.rejected(), key=lambda row: row["offset"])
    found = [(row["command_id"], row["cause"][: len(case[2])]) for row, case in zip(rows, cases, strict=True)]
    assert found == [case[1:] for case in cases]
    assert [row["tenant_id"] for row in rows if row["tenant_id"] != "acme"] == [None, None, "nobody"]
    assert not any("catchup_horizon_s" in row["cause"] for row in rows)
    assert await rig.audit() == ["create job"]
    assert "hush" not in str(rows) + "".join(str(vars(each)) for each in caplog.records)


async def test_a_record_without_a_key_is_applied_in_order_with_its_tenants_others(rig):
    put, pause, delete = rig.command("put", after="P1D"), rig.command("pause"), rig.command("delete")
    await rig.read((None, json.dumps(put)), pause, (b"", json.dumps(delete)), put, partition=0)
    assert (await rig.audit(), await rig.rejected()) == (["create job", "pause job", "delete job"], [])


async def test_a_text_payload_and_a_delivery_are_checked_sealed_and_sent_as_over_http(rig, world, receiver):
    await world.add_target(receiver.url, "crm")
    await world.sql("UPDATE target SET method = 'PUT', body = 'payload'")

    def put(name, path, payload="héllo"):
        delivery = {"path": path, "headers": {"X-Trace": "hush"}}
        fields = {"target": "crm", "payload": payload, "payload_encoding": "text", "delivery": delivery}
        return rig.command("put", name, after="PT5S", **fields)

    await rig.read(put("job", "/customers/6"))
    await rig.read(put("job", "/customers/6"), put("job", "/customers/7"), put("up", "/../x"), put("number", "/7", 7))
    world.move(10)
    await rig.read()
    await world.settle()
    [sent] = receiver.requests
    assert (sent.method, sent.body, sent.headers["x-trace"]) == ("PUT", "héllo".encode(), "hush")
    assert sent.path.endswith("/customers/7")
    assert (await rig.audit())[-2:] == ["create job", "update job"]
    assert [row["cause"].partition(":")[0] for row in await rig.rejected()] == ["data.delivery.path", "data.payload"]
    assert "hush" not in str([await world.events(), await world.sql("SELECT * FROM audit_entry, trigger_version")])


async def test_a_command_that_postgres_refuses_is_rejected_alone(rig, world):
    await world.set_tenant("other")
    await world.sql("ALTER TABLE trigger ADD CHECK (name <> 'cursed')")
    names = [("a", "acme"), ("cursed", "acme"), ("b", "acme"), ("c", "other")]
    await rig.read(*(rig.command("put", *each, after="P1D") for each in names), partition=0)
    assert (await rig.audit(), await rig.audit("other")) == (["create a", "create b"], ["create c"])
    assert [(row["schedule_name"], row["code"]) for row in await rig.rejected()] == [("cursed", "internal_error")]


async def test_only_a_tenants_newest_rejections_are_kept_and_only_as_long_as_history(rig, world, monkeypatch):
    monkeypatch.setattr(rejected_commands, "KEPT_PER_TENANT", 3)
    await rig.read(rig.command("pause", id="mine"))
    await rig.read(*(rig.command("pause", tenant=f"nobody-{n}", id=f"{n}") for n in range(5)), partition=0)
    assert [row["command_id"] for row in await rig.rejected()] == ["mine", "2", "3", "4"]
    await rig.read(*(rig.command("pause", id=f"mine-{n}") for n in range(3)))
    assert [row["command_id"] for row in await rig.rejected()] == ["2", "3", "4", "mine-0", "mine-1", "mine-2"]
    world.move(days=91)
    await world.step("retention")
    assert await rig.rejected() == []


async def test_a_timer_that_moves_by_a_calendar_is_set_and_pushed_back(rig, world):
    await world.add_calendar("closed", {"dates": ["2027-01-06"]})
    for duration in ("P1D", "PT25H"):
        await rig.read(rig.command("put", after=duration, calendars=["closed"], on_excluded="next"))
    world.move(days=3)
    await rig.read()
    await world.settle()
    assert [each["scheduled_at"] for each in await world.data("triggered")] == ["2027-01-07T10:00:01Z"]
    assert await rig.rejected() == await world.faults() == []
