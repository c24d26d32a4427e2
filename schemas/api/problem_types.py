"""The causes for which the API refuses a request. Each is the last part of a problem's `type`, and is never renamed."""

TYPE_PREFIX = "urn:duecourse:problem:"

CAUSES_BY_STATUS: dict[int, tuple[str, ...]] = {
    400: ("malformed_json",),
    401: ("token_missing", "token_unknown", "token_expired"),
    403: ("forbidden", "operator_only", "read_only_key", "run_token_misused", "no_access"),
    404: ("not_found", "no_such_route"),
    405: ("method_not_allowed",),
    408: ("body_too_slow",),
    409: (
        "tenant_deleted",
        "tenant_suspended",
        "not_entitled",
        "quota_exceeded",
        "quota_triggers",
        "too_many_targets",
        "too_many_backfills",
        "may_have_run",
        "too_many_edits",
        "target_in_use",
        "target_changed",
        "target_has_no_secret",
        "too_many_secrets",
        "secret_unreadable",
        "target_unverified",
        "target_deleted",
        "schedule_deleted",
        "backlog_full",
        "run_open",
        "run_ended",
        "run_skipped",
        "run_delivered",
        "run_backfilled",
        "run_expired",
        "run_damaged",
        "attempt_in_flight",
        "not_a_dead_letter",
        "too_many_keys",
        "key_not_repeatable",
        "too_many_calendars",
        "calendar_in_use",
        "run_takes_no_reports",
        "run_not_dispatched",
        "outcome_already_reported",
        "clock_steady",
    ),
    412: ("etag_mismatch", "already_exists", "does_not_exist"),
    413: ("body_too_large",),
    422: ("invalid_input", "idempotency_key_reused", "event_too_large"),
    429: ("rate_limited", "too_many_waiting", "too_many_bytes"),
    500: ("internal_error",),
    503: ("unavailable", "database_unavailable", "outbox_full", "timed_out", "clock_step", "overloaded"),
}


def problem_type(cause: str) -> str:
    return TYPE_PREFIX + cause
