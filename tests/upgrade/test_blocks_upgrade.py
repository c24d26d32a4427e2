"""Instants that wait for a block under schema 0026 keep its cause after the upgrade."""

import psycopg

from scheduler.storage.schema import migrate
from tests.support.release import migrate_to

STORED = """
INSERT INTO tenant_status (tenant_id, status, occurred_at, updated_at, blocked_through) VALUES
  ('suspended-twice', 'suspended', '2026-01-01 09:30Z', '2026-01-01 09:31Z', NULL),
  ('catching-up', 'active', '2026-01-01 09:40Z', '2026-01-01 09:40Z', '2026-01-01 09:20Z'),
  ('caught-up', 'active', '2026-01-01 09:20Z', '2026-01-01 09:20Z', '2026-01-01 09:20Z');
INSERT INTO tenant_entitlement (tenant_id, entitlement_version, enabled, verdict, verdict_version, updated_at,
                                blocked_through) VALUES
  ('both', 1, false, 'exceeded', 1, '2026-01-01 09:10Z', NULL),
  ('not-yet-woken', 2, true, 'exceeded', 1, '2026-01-01 09:50Z', '2026-01-01 09:20Z');
INSERT INTO due_index_row (partition_id, trigger_id, version_id, tenant_id, tzdata_version, next_offset_s, next_instant,
                           computed_after, deferred_for, deferred_after, deferred_through, runs_counted, amended,
                           finished, to_delete)
SELECT 0, gen_random_uuid(), gen_random_uuid(), tenant_id, '2026a', 0, next::timestamptz, '2026-01-01 09:00Z', cause,
       after::timestamptz, through::timestamptz, 0, false, false, false
  FROM (VALUES ('suspended-twice', '9999-12-31Z', 'tenant_suspended', '2026-01-01 09:00Z', NULL),
               ('catching-up', '2026-01-01 09:05Z', 'tenant_suspended', NULL, '2026-01-01 09:20Z'),
               ('caught-up', '2026-01-02Z', 'tenant_suspended', NULL, '2026-01-01 09:20Z'),
               ('not-yet-woken', '2026-01-02Z', 'quota_exceeded', '2026-01-01 09:00Z', NULL))
       AS due (tenant_id, next, cause, after, through)
"""


def test_blocks_in_force_and_those_with_undecided_instants_are_stored(empty_database_url):
    migrate_to(empty_database_url, "0026")
    with psycopg.connect(empty_database_url) as conn:
        conn.execute("SET LOCAL session_replication_role = replica")  # The due rows have no schedules.
        conn.execute(STORED)
    migrate(empty_database_url)
    with psycopg.connect(empty_database_url) as conn:
        conn.execute("SET TIME ZONE UTC")
        sql = "SELECT tenant_id, cause, to_char(began_at, 'MI'), to_char(ended_at, 'MI') FROM tenant_block"
        assert sorted(conn.execute(sql)) == [
            ("both", "not_entitled", "10", None),
            ("both", "quota_exceeded", "10", None),
            ("catching-up", "tenant_suspended", "00", "20"),
            ("not-yet-woken", "quota_exceeded", "00", "20"),
            ("suspended-twice", "tenant_suspended", "00", None),
        ]
