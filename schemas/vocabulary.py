"""The words and limits that the API, the events and the tables share.

A `Literal` that a column stores is also that column's CHECK constraint, so a new value needs a migration.
"""

from typing import Literal

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"
MAX_PAYLOAD_BYTES = 256 * 1024
MAX_ADMIN_EMAILS = 100

SYSTEM_ACTOR = "system"
PLATFORM_ACTOR = "platform"

ScheduleState = Literal["live", "paused", "deleted"]
SystemPauseReason = Literal["tenant_suspended", "breaker", "undecidable"]
TargetKind = Literal["http", "queue", "exec"]
Action = Literal["event", TargetKind]
HttpMethod = Literal["POST", "PUT", "PATCH", "DELETE", "GET"]
BodyFormat = Literal["envelope", "payload"]
PayloadEncoding = Literal["json", "text", "base64"]
VerificationState = Literal["pending", "verified", "failed", "revoked"]
SlowdownCause = Literal["retry_after", "no_token"]  # why all the runs of a target wait for a while
MissedPolicy = Literal["skip", "latest", "all"]
OnExcluded = Literal["skip", "next", "previous", "modified_next", "modified_previous"]
OverlapPolicy = Literal["allow", "skip", "buffer_one", "buffer_all", "replace"]
Completion = Literal["delivery", "reported"]
Origin = Literal["sched", "manual", "backfill"]
RunState = Literal["pending", "running", "succeeded", "skipped", "failed", "cancelled", "unknown"]
StoredPhase = Literal["blocked", "ready", "sending", "working"]  # of an open run
ReportedState = Literal["succeeded", "failed"]
BackfillState = Literal["running", "done", "cancelled"]
BulkAction = Literal["pause", "resume", "delete", "run", "backfill"]
BulkState = Literal["running", "done", "cancelled"]
OutboxDestination = Literal["events", "dlq"]

Status = Literal["active", "suspended", "deleted"]  # of a tenant, on the platform
Verdict = Literal["ok", "exceeded"]  # of the platform, on a tenant's quota
Scope = Literal["read", "write"]  # of an API key

BlockedReason = Literal["tenant_suspended", "not_entitled", "quota_exceeded"]
SkipCause = Literal["missed", "overlap", "calendar", "backlog_full", BlockedReason]
FailureCause = Literal["attempts_exhausted", "rejected", "target_unverified", "missed", "reported", "deadline_exceeded"]
CancelCause = Literal["replaced", "paused", "deleted", "requested"]
Cause = Literal[SkipCause, FailureCause, CancelCause, "outcome_unknown"]
DeferralCause = Literal[BlockedReason, "undecidable", "paused"]

TransportResult = Literal[
    "delivered",
    "rejected",  # the target said no, and will say so again
    "refused_address",  # the egress guard
    "http_error",  # a status that is worth retrying
    "timeout",
    "connection_error",
    "tls_error",
    "broker_error",
    "exit_status",
    "aborted",  # the run was cancelled, or the worker stopped, during the attempt
    "lost",  # the process died between committing the attempt and recording its result
]

USAGE_COLUMNS = ("tenant", "day", "succeeded", "failed", "skipped", "attempts", "cancelled", "unknown")  # in CSV
