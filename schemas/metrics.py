"""The one metric that every role reports."""

from prometheus_client import Gauge

LOOP_LAST_SUCCESS = Gauge(
    "duecourse_loop_last_success_timestamp_seconds", "When each background loop last completed a pass.", ["loop"]
)
