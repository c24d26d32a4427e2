"""Writing to Kafka: the outbox relay, the best-effort producer and topic declaration."""
