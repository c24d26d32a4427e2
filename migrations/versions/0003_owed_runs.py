"""Deferred instants, pauses that are caught up, and dismissed dead letters."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)

# The view's `f.*` was expanded when it was made, so its stored definition gets the new column at the end.
EXTEND_HISTORY_ROW = r"""
DO $$ BEGIN
  EXECUTE 'CREATE OR REPLACE VIEW history_row AS ' || regexp_replace(
    pg_get_viewdef('history_row'), '\s+FROM fire f;$', ', f.dismissed_at FROM fire f');
END $$
"""

# Pauses that have ended stay as they were. Those in force follow the new rules from their start.
DEFER_SYSTEM_PAUSES = """
WITH deferring AS (
  UPDATE trigger_pause p SET catch_up_after = paused_at FROM trigger t
   WHERE t.trigger_id = p.trigger_id AND t.state = 'paused' AND resumed_at IS NULL
     AND actor = 'system' AND reason IN ('tenant_suspended', 'undecidable')
  RETURNING p.trigger_id, paused_at, reason)
UPDATE due_index_row d
   SET deferred_after = greatest(least(paused_at, computed_after), last_instant), deferred_for = reason,
       next_instant = '9999-12-31T00:00:00Z', to_delete = false
  FROM deferring WHERE d.trigger_id = deferring.trigger_id
"""

# The tick goes back to the start of the pause, and records the one-off as cancelled when its time has come.
WAKE_PAUSED_ONE_OFFS = """
UPDATE due_index_row d
   SET deferred_after = greatest(least(p.paused_at, computed_after), last_instant), deferred_for = 'paused',
       next_instant = least(next_instant, now(), computed_after), to_delete = false
  FROM trigger_pause p
 WHERE p.trigger_id = d.trigger_id AND p.records_one_offs AND d.deferred_after IS NULL
   AND EXISTS (SELECT FROM trigger_version v WHERE v.trigger_id = d.trigger_id AND v.recurrence ? 'at')
"""

RETRY_THROUGH_SYSTEM_PAUSES = """
UPDATE open_run o SET stop_cause = NULL FROM trigger t
 WHERE t.trigger_id = o.trigger_id AND o.stop_cause = 'paused' AND t.pause_actor = 'system'
"""

# An `Idempotency-Key` replays its stored answer, which must have the fields that the contract now requires.
COMPLETE_STORED_ANSWERS = """
UPDATE idempotency_key SET response = left(response, -1) || CASE
    WHEN starts_with(response, '{"id":"run_') THEN ', "dead_letter": false, "dismissed_at": null}'
    WHEN starts_with(response, '{"dry_run"') THEN ', "refused": []}'
    ELSE ', "warnings": []}' END
"""


def upgrade() -> None:
    op.add_column("fire", sa.Column("dismissed_at", _TIME))
    op.execute(EXTEND_HISTORY_ROW)

    op.add_column("due_index_row", sa.Column("deferred_for", sa.Text()))
    for name in ("deferred_after", "deferred_through", "catch_up_through", "ahead_through", "replay_through"):
        op.add_column("due_index_row", sa.Column(name, _TIME))
    op.create_index(
        "due_index_row_deferred",
        "due_index_row",
        ["tenant_id", "deferred_for", "trigger_id"],
        postgresql_where=sa.text("deferred_after IS NOT NULL"),
    )

    op.add_column("trigger_pause", sa.Column("catch_up_after", _TIME))
    op.add_column("trigger_pause", sa.Column("records_one_offs", sa.Boolean(), server_default="false", nullable=False))
    op.alter_column("trigger_pause", "records_one_offs", server_default=sa.text("true"))
    op.execute(
        """UPDATE trigger_pause p SET records_one_offs = true FROM trigger t
            WHERE t.trigger_id = p.trigger_id AND t.state = 'paused' AND p.resumed_at IS NULL"""
    )
    op.execute(DEFER_SYSTEM_PAUSES)
    op.execute(WAKE_PAUSED_ONE_OFFS)
    op.execute(RETRY_THROUGH_SYSTEM_PAUSES)
    op.execute(COMPLETE_STORED_ANSWERS)
