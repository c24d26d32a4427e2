"""What the processes of one installation must agree on: its settings and its clock."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from schemas.tables.base import Name, Texts, Time, key, metadata, optional, required

# By the setting's name. `secret_keys` holds the ids of the keys that stored values may be encrypted with.
installation_setting = sa.Table("installation_setting", metadata, key("name", Name), required("value", JSONB))

# The processes that run, and those that were recently refused a start. `settings` holds no secret.
process = sa.Table(
    "process",
    metadata,
    key("process_id", Name),
    required("roles", Texts),
    required("settings", JSONB),
    optional("refusal", sa.Text),
    required("seen_at", Time),
)

# One row. `scheduler.decisions.installation.clock_steps.ClockState` explains its columns.
clock_state = sa.Table(
    "clock_state",
    metadata,
    key("generation", sa.BigInteger),
    optional("seen_at", Time),
    required("skew_s", sa.Double),
    optional("step_s", sa.Double),
    optional("stepped_from", Time),
    optional("doubted_at", Time),
    optional("gap_from", Time),
    optional("gap_to", Time),
)
