"""Jobs that act on many schedules. Their rows change only under the tenant's lock."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from schemas.tables.base import Name, Time, key, metadata, one_of, optional, partial_index, required
from schemas.vocabulary import BulkAction, BulkState

bulk_job = sa.Table(
    "bulk_job",
    metadata,
    key("job_id", sa.Uuid),
    required("number", sa.BigInteger, sa.Identity()),  # the order in which the jobs were asked for
    required("tenant_id", Name, sa.ForeignKey("tenant.tenant_id")),
    one_of("action", BulkAction),
    one_of("state", BulkState),
    required("selection", JSONB),
    required("unknown_names", JSONB),
    optional("reason", sa.Text),
    optional("until", Time),
    required("catch_up", sa.Boolean),
    optional("from_instant", Time),
    optional("to_instant", Time),
    required("allow_repeats", sa.Boolean),
    required("matched", sa.Integer),
    required("changed", sa.Integer),
    required("unchanged", sa.Integer),
    required("refused", sa.Integer),
    required("causes", JSONB),
    required("refusals", JSONB),
    required("runs_cancelled", sa.Integer),
    required("created_at", Time),
    required("created_by", sa.Text),
    optional("finished_at", Time),
    sa.Index("bulk_job_by_tenant", "tenant_id", "number"),
    partial_index("bulk_job_running", "tenant_id", "number", where="state = 'running'"),
)

# The schedules that a job has yet to reach. Each leaves in the transaction that acts on it.
bulk_part = sa.Table(
    "bulk_part",
    metadata,
    key("job_id", sa.Uuid, sa.ForeignKey("bulk_job.job_id", ondelete="CASCADE")),
    key("position", sa.Integer),
    required("trigger_ids", ARRAY(sa.Uuid)),
)
