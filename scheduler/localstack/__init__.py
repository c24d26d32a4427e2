"""Postgres and Kafka as local processes."""
