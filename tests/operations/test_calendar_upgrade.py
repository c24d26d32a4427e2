"""Calendars that the first schema stored get their last date from the migration."""

import json

import psycopg

from scheduler.recurrence.calendar_ends import end_of
from scheduler.storage.schema import migrate
from tests.support.release import migrate_to_first_schema

CONTENTS = {
    "dates": {"dates": ["2027-12-25", " 2028-02-29 "], "ranges": [{"from": "2027-08-02", "to": "2027-08-13"}]},
    "range": {"dates": ["2027-01-01"], "ranges": [{"from": "2027-08-02", "to": "2027-08-13"}]},
    "hours": {"dates": [], "ranges": [{"from": "2027-08-02T09:00", "to": "2027-08-02T10:00"}]},
}


def test_the_migration_finds_the_same_last_date_as_a_save_and_passes_damaged_content(empty_database_url):
    migrate_to_first_schema(empty_database_url)
    with psycopg.connect(empty_database_url) as conn:
        conn.execute("INSERT INTO tenant (tenant_id, partition_id) VALUES ('acme', 0)")
        for name, content in (CONTENTS | {"damaged": {"dates": ["2027-02-31", 7, None], "ranges": "x"}}).items():
            conn.execute(
                "INSERT INTO calendar (tenant_id, name, content, created_at, updated_at) "
                "VALUES ('acme', %s, %s, now(), now())",
                [name, json.dumps(content)],
            )
    migrate(empty_database_url)
    with psycopg.connect(empty_database_url) as conn:
        stored = dict(conn.execute("SELECT name, last_date FROM calendar WHERE name <> 'damaged'").fetchall())
    assert stored == {name: (end := end_of(content)) and end.last_date for name, content in CONTENTS.items()}
    assert [str(stored[name]) for name in CONTENTS] == ["2028-02-29", "2027-08-13", "None"]
