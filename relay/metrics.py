"""What the relay and the best-effort producer count."""

from prometheus_client import Counter, Gauge

EVENTS_RELAYED = Counter(
    "duecourse_events_relayed", "Outbox rows that Kafka acknowledged, repeats included.", ["destination"]
)
RELAY_FAILURES = Counter("duecourse_relay_failures", "Passes of the relay that failed and will be repeated.")
OUTBOX_OLDEST_AGE = Gauge("duecourse_outbox_oldest_age_seconds", "The age of the oldest outbox row; 0 with none.")
REFUSED_TENANTS = Gauge("duecourse_relay_refused_tenants", "Tenants whose next event Kafka refuses.")
BEST_EFFORT_DROPPED = Counter(
    "duecourse_best_effort_dropped", "Best-effort events that Kafka did not acknowledge.", ["reason"]
)
