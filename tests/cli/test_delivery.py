"""A schedule's payload encoding and delivery, and a target's method and body, from the command line and in files."""

import base64

FILE = """
- name: record
  recurrence: {cron: "@yearly"}
  target: orders
  payload_encoding: base64
  payload: 1234
  delivery:
    key: 007
    headers:
      - {name: version, value: 1.10}
      - {name: version, value: {base64: /w==}}
      - {name: empty, value: ""}
      - {name: unset, value: null}
"""
HEADERS = [
    {"name": "version", "value": "1.10"},
    {"name": "version", "value": {"base64": "/w=="}},
    {"name": "empty", "value": ""},
    {"name": "unset", "value": None},
]


def test_a_file_keeps_a_records_texts_as_written_and_its_export_applies_unchanged(cli, call):
    call("PUT", "", {"grants": {"topics": ["orders"]}})
    call("PUT", "/targets/orders", {"kind": "queue", "endpoint": "orders", "body": "payload"})
    cli("apply -f -", stdin=FILE)
    saved = call("GET", "/schedules/record")
    assert (saved["payload"], saved["delivery"]) == ("1234", {"key": "007", "headers": HEADERS})
    assert "1 unchanged" in cli("apply -f -", stdin=cli("export").stdout).stdout
    assert '"008"' in cli("apply -f -", stdin=FILE.replace("007", "008")).stdout
    assert "delivery: " in cli("schedule versions record").stdout
    refused = cli("apply -f -", stdin=FILE.replace("key: 007", "path: /7"), code=5).stderr
    assert "line 8" in refused and "delivery.path" in refused


def test_an_update_changes_only_the_part_that_it_names(cli):
    cli("target create crm http://127.0.0.1:1/v1 --method put --body payload --content-type text/csv")
    target = cli.json("target update crm --content-type ''")
    assert (target["method"], target["body"], target["content_type"]) == ("PUT", "payload", None)

    (cli.folder / "rows.csv").write_bytes(b"a,b\r\n")
    flags = "--path /7 -H 'X-A: 1' --payload-encoding text --payload @rows.csv"
    assert cli.json(f"schedule create job --cron @yearly --target crm {flags}")["payload"] == "a,b\r\n"
    saved = cli.json("schedule update job --path /8 --payload 007")
    assert (saved["payload"], saved["delivery"]) == ("007", {"path": "/8", "headers": {"X-A": "1"}})

    (cli.folder / "image").write_bytes(b"\x00\xff\r\n")
    assert "--payload-file" in cli("schedule update job --payload @image", code=5).stderr
    saved = cli.json("schedule update job --payload-file image --unset delivery.headers")
    assert (base64.b64decode(saved["payload"]), saved["payload_encoding"]) == (b"\x00\xff\r\n", "base64")
    assert saved["delivery"] == {"path": "/8"}
