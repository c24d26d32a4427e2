"""The metrics of the streams role."""

from prometheus_client import Counter, Gauge

APPLIED = Counter(
    "duecourse_platform_events_applied", "Platform events put to a projection, outranked ones included.", ["group"]
)
REJECTED = Counter("duecourse_platform_events_rejected", "Unreadable platform records kept and passed.", ["group"])
LAG = Gauge("duecourse_projection_lag", "Offsets of the platform topic that a group has yet to apply.", ["group"])
EXPIRED = Gauge(
    "duecourse_projection_expired_records", "Offsets that Kafka deleted unread, until acknowledged.", ["group"]
)
