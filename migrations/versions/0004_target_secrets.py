"""Encrypted URLs, headers for a pending URL, and several previous secrets.

This runs without the keys, so a target's URL stays in `endpoint` until a worker encrypts it. The copies of URLs in
attempts, audit entries and stored answers are cut to their origins here.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ORIGIN = "'(?i)^https?://[^/?#]*'"
BEYOND_ORIGIN = "'(?i)^https?://[^/?#]*[/?#]'"

# A change of URL passes through `pending`. So a target that went from `verified` straight to `failed`, and has stayed
# there, still has the URL that was proven.
RESTORE_PROVEN = """
WITH proven AS (
    SELECT DISTINCT ON (t.target_id) t.target_id, a.prior_value ->> 'verification_state' AS was, a.at
      FROM target t JOIN audit_entry a ON (a.tenant_id, a.subject) = (t.tenant_id, t.name)
     WHERE t.kind = 'http' AND t.verification_state = 'failed' AND a.action LIKE 'target.%'
       AND a.detail ->> 'verification_state' = 'failed' AND a.prior_value ->> 'verification_state' <> 'failed'
     ORDER BY t.target_id, a.audit_id DESC
), restored AS (
    UPDATE target t SET verification_state = 'verified', verified_at = proven.at, revision = revision + 1,
                        updated_at = now()
      FROM proven WHERE proven.target_id = t.target_id AND proven.was = 'verified'
    RETURNING t.tenant_id, t.name, t.revision
)
INSERT INTO audit_entry (tenant_id, actor, action, subject, prior_value, detail, at)
SELECT tenant_id, 'system', 'target.restore', name,
       jsonb_build_object('verification_state', 'failed', 'revision', revision - 1),
       jsonb_build_object('verification_state', 'verified', 'revision', revision), now()
  FROM restored
"""

# An unverified target took a new URL at once and kept its headers, so they may have been given for another origin.
# Each revision has an audit entry. Where some have expired, the origin may have changed unseen.
DROP_STRAY_HEADERS = f"""
WITH dropped AS (
    UPDATE target t SET headers = NULL, revision = revision + 1, updated_at = now()
     WHERE kind = 'http' AND verification_state <> 'verified' AND headers IS NOT NULL AND revision > 1
       AND (SELECT count(*) < t.revision
                   OR bool_or(lower(substring(a.detail ->> 'endpoint' FROM {ORIGIN}))
                              <> lower(substring(t.endpoint FROM {ORIGIN})))
              FROM audit_entry a
             WHERE (a.tenant_id, a.subject) = (t.tenant_id, t.name) AND a.action LIKE 'target.%'
               AND a.at >= t.created_at)
    RETURNING tenant_id, name, revision
)
INSERT INTO audit_entry (tenant_id, actor, action, subject, prior_value, detail, at)
SELECT tenant_id, 'system', 'target.update', name, jsonb_build_object('revision', revision - 1),
       jsonb_build_object('headers_dropped', true, 'revision', revision), now()
  FROM dropped
"""

# A redrive's stored answer lists the run's attempts. It is edited as text, so that the rest is replayed as it was.
CUT_STORED_ANSWERS = r"""
UPDATE idempotency_key
   SET response = regexp_replace(response, '("endpoint":"https?://[^/?#"]*)[/?#](\\.|[^"\\])*', '\1', 'gi')
 WHERE response LIKE '%"endpoint"%'
"""


def upgrade() -> None:
    for name in ("pending_headers", "url", "pending_url"):
        op.add_column("target", sa.Column(name, sa.LargeBinary(), nullable=True))
    # One secret is a list of one line, so its ciphertext stays as it is.
    op.execute("ALTER TABLE target RENAME previous_secret TO previous_secrets")
    op.execute("ALTER TABLE target RENAME previous_secret_until TO previous_secrets_until")
    op.execute(
        """ALTER TABLE target
           ALTER previous_secrets_until TYPE timestamptz[] USING array_remove(ARRAY[previous_secrets_until], NULL),
           ALTER previous_secrets_until SET DEFAULT '{}', ALTER previous_secrets_until SET NOT NULL"""
    )
    op.execute(
        """CREATE INDEX target_with_clear_url ON target (target_id)
            WHERE kind = 'http' AND (url IS NULL OR pending_endpoint IS NOT NULL AND pending_url IS NULL)"""
    )
    op.execute(
        f"""UPDATE target SET pending_headers = headers
             WHERE lower(substring(pending_endpoint FROM {ORIGIN})) = lower(substring(endpoint FROM {ORIGIN}))"""
    )
    op.execute(f"UPDATE attempt SET endpoint = substring(endpoint FROM {ORIGIN}) WHERE endpoint ~ {BEYOND_ORIGIN}")
    op.execute(CUT_STORED_ANSWERS)
    for column in ("prior_value", "detail"):
        for field in ("endpoint", "pending_endpoint"):
            url = f"{column} ->> '{field}'"
            op.execute(
                f"""UPDATE audit_entry
                       SET {column} = {column} || jsonb_build_object('{field}', substring({url} FROM {ORIGIN}))
                     WHERE action LIKE 'target.%' AND {url} ~ {BEYOND_ORIGIN}"""
            )
    op.execute(RESTORE_PROVEN)
    op.execute(DROP_STRAY_HEADERS)
