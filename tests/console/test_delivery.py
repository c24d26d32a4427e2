"""Editing what is sent: a schedule's delivery and encoding, and a target's method and body."""

RECORD = {
    "key": {"base64": "AP8="},
    "headers": [
        {"name": "trace", "value": "two\nlines"},
        {"name": "trace", "value": {"base64": "/w=="}},
        {"name": "empty", "value": ""},
        {"name": "unset", "value": None},
    ],
}


def test_a_path_and_a_header_are_entered_and_a_bad_path_is_named(console):
    console.api.put("/targets/crm", {"kind": "http", "endpoint": "http://127.0.0.1:1/v1"})
    console.api.schedule("job", target="crm")
    console.enter("schedules/job/edit")
    console.page.get_by_text("Encoding, path, key and headers").click()
    console.fill("Path", "/../admin")
    console.press("Add header")
    console.fill("Name", "X-Trace")
    console.fill("Value", "7")
    console.press("Save changes")
    console.sees("could leave the target's path")
    console.fill("Path", "/customers/7")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    assert console.api.get("/schedules/job")["delivery"] == {"path": "/customers/7", "headers": {"X-Trace": "7"}}
    console.visit("schedules/job/versions")
    console.sees("path /customers/7", "ins")


def test_editing_one_part_of_a_record_keeps_every_byte_of_the_others(console):
    console.api.put("", {"grants": {"topics": ["orders"]}})
    console.api.put("/targets/orders", {"kind": "queue", "endpoint": "orders", "body": "payload"})
    console.api.schedule("job", target="orders", payload="AAE=", payload_encoding="base64", delivery=RECORD)
    console.enter("schedules/job/edit")
    console.fill("Record key", "AAA=")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    saved = console.api.get("/schedules/job")
    assert (saved["payload"], saved["payload_encoding"]) == ("AAE=", "base64")
    assert saved["delivery"] == RECORD | {"key": {"base64": "AAA="}}


def test_editing_a_target_keeps_the_format_of_its_pending_url_until_it_is_changed(console):
    console.api.put("/targets/crm", {"kind": "http", "endpoint": "http://127.0.0.1:1/hook", "verified": True})
    wanted = {"method": "PUT", "body": "payload", "content_type": "text/csv"}
    console.api.put("/targets/crm", {"kind": "http", "endpoint": "http://127.0.0.1:1/v1", **wanted})
    console.enter("targets/crm")
    console.sees("PUT, the payload, text/csv")
    console.press("Edit")
    console.field("Method").select_option("PATCH")
    console.confirm("Save target")
    console.sees("PATCH, the payload, text/csv")
    console.sees("POST, the envelope")
