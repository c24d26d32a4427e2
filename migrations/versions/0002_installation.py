"""Records the installation's settings, its processes and its clock, starting from what the stored data shows."""

from alembic import op

revision = "0002"
down_revision = "0001"

TABLES = """
CREATE TABLE installation_setting (name text COLLATE "C" PRIMARY KEY, value jsonb NOT NULL);

CREATE TABLE process (
    process_id text COLLATE "C" PRIMARY KEY,
    roles text[] NOT NULL,
    settings jsonb NOT NULL,
    refusal text,
    seen_at timestamptz NOT NULL
);

CREATE TABLE clock_state (
    generation bigint PRIMARY KEY,
    seen_at timestamptz,
    skew_s double precision NOT NULL,
    step_s double precision,
    stepped_from timestamptz,
    doubted_at timestamptz,
    gap_from timestamptz,
    gap_to timestamptz
);

ALTER TABLE worker ADD active boolean NOT NULL DEFAULT true, ADD abilities text[] NOT NULL DEFAULT '{}';
"""

# An encrypted value starts with its key's id, so no key is needed here. Retention is left to the first process whose
# setting covers what is stored. The egress ranges cannot be told from host names, so they are marked as unknown.
KNOWN_SO_FAR = """
INSERT INTO clock_state (generation, seen_at, skew_s)
SELECT 0, CASE WHEN count(*) > 0 THEN least(max(computed_after), now()) END, 0 FROM due_index_row;

INSERT INTO installation_setting
SELECT 'secret_keys', jsonb_agg(DISTINCT encode(substring(sealed FOR 4), 'hex'))
  FROM (SELECT payload_ref FROM trigger_version
        UNION ALL SELECT unnest(ARRAY[secret, previous_secret, headers]) FROM target) stored (sealed)
 WHERE sealed IS NOT NULL HAVING count(*) > 0;

INSERT INTO installation_setting
SELECT 'exec_commands', jsonb_agg(DISTINCT endpoint) FROM target WHERE kind = 'exec' HAVING count(*) > 0;

INSERT INTO service_switch (name, since)
SELECT 'ranges_unknown', now() WHERE EXISTS (SELECT FROM target WHERE kind = 'http');

INSERT INTO installation_setting
SELECT 'platform_topic', to_jsonb(min(topic)) FROM projection_position HAVING count(DISTINCT topic) = 1;

INSERT INTO installation_setting
SELECT 'group_prefix', to_jsonb(left(min(consumer_group), -length('-tenant-status')))
  FROM projection_progress WHERE consumer_group ~ '-tenant-status$' HAVING count(*) = 1;
"""


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(KNOWN_SO_FAR)
